inr_test(tasks SOURCES pixel_source_test.cc LIBRARIES inr_tasks inr_training)
