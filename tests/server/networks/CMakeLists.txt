inr_test(networks SOURCES chain_test.cc LIBRARIES inr_networks hwy::hwy)
