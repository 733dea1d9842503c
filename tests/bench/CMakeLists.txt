add_executable(query_bench query_bench.cc)
target_link_libraries(query_bench PRIVATE inr_client inr_devices inr_grpc inr_scenes inr_serving absl::random_random)

if(INR_CUDA)
  add_executable(kernel_bench kernel_bench.cc)
  target_link_libraries(kernel_bench PRIVATE inr_cuda_kernels)
endif()
