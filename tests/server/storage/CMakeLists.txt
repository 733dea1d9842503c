inr_test(storage SOURCES storage_test.cc LIBRARIES inr_storage)
