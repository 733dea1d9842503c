inr_test(client SOURCES client_test.cc LIBRARIES inr_client inr_grpc)
