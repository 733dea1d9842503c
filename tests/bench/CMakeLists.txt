add_executable(query_bench query_bench.cc)
target_link_libraries(query_bench PRIVATE inr_client inr_devices inr_grpc inr_serving absl::random_random)
