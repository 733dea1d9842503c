inr_test(queue SOURCES job_queue_test.cc LIBRARIES inr_queue)
