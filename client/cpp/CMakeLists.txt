inr_library(client
  SOURCES camera_file.cc client.cc client_queries.cc local_files.cc tar_writer.cc
  PUBLIC inr_base
  PRIVATE inr_grpc inr_sha256 absl::cleanup absl::random_random PkgConfig::archive)
# Mostly gRPC's templates, which gain little from more optimisation.
target_compile_options(inr_client PRIVATE -O1)
