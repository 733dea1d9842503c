# What each call does, free of gRPC so that any front end can offer it.
inr_library(api
  SOURCES figures.cc intake.cc job_api.cc job_inputs.cc model_api.cc model_source.cc point_queries.cc query_api.cc
          render_stream.cc request_checks.cc scene_mesh.cc signal_api.cc slots.cc upload.cc view_plan.cc
          view_stream.cc
  PUBLIC inr_evaluation inr_formats inr_meshing inr_model_cache inr_serving inr_worker
  PRIVATE inr_npy inr_scenes)
