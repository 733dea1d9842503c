inr_library(storage
  SOURCES blobs.cc catalog.cc data_folder.cc file.cc listeners.cc local_blob_store.cc paging.cc random_id.cc
          sqlite_database.cc
  PUBLIC inr_base inr_sha256 absl::any_invocable absl::flat_hash_set
  PRIVATE absl::cleanup absl::flat_hash_map OpenSSL::Crypto PkgConfig::sqlite)
