inr_library(client
  SOURCES client.cc client_queries.cc
  PUBLIC inr_base
  PRIVATE inr_grpc inr_sha256 absl::random_random)
# Mostly gRPC's templates, which gain little from more optimisation.
target_compile_options(inr_client PRIVATE -O1)
