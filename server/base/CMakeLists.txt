inr_library(base
  SOURCES array.cc compute_pool.cc
  PUBLIC inr_proto absl::check absl::function_ref absl::log absl::status absl::statusor absl::str_format absl::strings
         absl::synchronization absl::time)
