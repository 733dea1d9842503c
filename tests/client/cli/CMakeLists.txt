inr_test(cli SOURCES compare_test.cc view_folder_test.cc LIBRARIES inr_cli)
