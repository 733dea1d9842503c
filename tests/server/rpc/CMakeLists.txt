inr_test(rpc SOURCES rpc_test.cc LIBRARIES inr_grpc inr_npy inr_server PkgConfig::archive)
