inr_test(server SOURCES server_test.cc LIBRARIES inr_server)
