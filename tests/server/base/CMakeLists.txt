inr_test(base SOURCES compute_pool_test.cc LIBRARIES inr_base)
