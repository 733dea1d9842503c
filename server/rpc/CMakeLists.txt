inr_library(rpc
  SOURCES calls.cc rpc_server.cc services.cc
  PUBLIC inr_api
  PRIVATE absl::cleanup absl::flat_hash_map gRPC::grpc++_reflection inr_grpc)
