inr_test(cli SOURCES compare_test.cc LIBRARIES inr_cli)
