# What each call does, free of gRPC so that any front end can offer it.
inr_library(api
  SOURCES figures.cc intake.cc job_api.cc job_inputs.cc model_api.cc model_source.cc query_api.cc render_stream.cc
          request_checks.cc signal_api.cc slots.cc upload.cc
  PUBLIC inr_evaluation inr_formats inr_model_cache inr_serving inr_worker)
