inr_library(serving
  SOURCES differentiate.cc field_model.cc model_file.cc packing.cc predictor.cc radiance_model.cc render_plan.cc renderer.cc
  PUBLIC inr_kernels inr_scenes
  PRIVATE inr_render absl::crc32c)
target_compile_options(inr_serving PRIVATE -O3)
inr_library(model_cache SOURCES model_cache.cc PUBLIC inr_base absl::flat_hash_map PRIVATE absl::cleanup)
