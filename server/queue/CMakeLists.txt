inr_library(queue SOURCES job_queue.cc job_row.cc PUBLIC inr_storage)
