inr_test(worker SOURCES worker_test.cc LIBRARIES inr_formats inr_npy inr_serving inr_worker PkgConfig::archive)
