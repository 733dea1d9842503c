inr_library(base
  SOURCES array.cc compute_pool.cc signal.cc
  PUBLIC inr_proto absl::check absl::function_ref absl::log absl::status absl::statusor absl::str_format absl::strings
         absl::synchronization absl::time)

if(NOT INR_ENGINE_ONLY)
  inr_library(sha256 SOURCES sha256.cc PUBLIC inr_base PRIVATE OpenSSL::Crypto)
endif()
