inr_library(tasks SOURCES image.cc task.cc PUBLIC inr_networks inr_serving)
