# The digest is compiled in, since linking inr_storage would bring the databases with it.
inr_library(client
  SOURCES client.cc client_queries.cc ${PROJECT_SOURCE_DIR}/server/storage/sha256.cc
  PUBLIC inr_base
  PRIVATE inr_grpc absl::random_random OpenSSL::Crypto)
# Mostly gRPC's templates, which gain little from more optimisation.
target_compile_options(inr_client PRIVATE -O1)
