inr_test(kernels SOURCES kernels_test.cc rays_test.cc LIBRARIES inr_kernels hwy::hwy)
