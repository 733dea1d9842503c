inr_test(api SOURCES figures_test.cc LIBRARIES inr_api)
