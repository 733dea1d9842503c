inr_library(tasks SOURCES image.cc pixel_source.cc task.cc PUBLIC inr_evaluation inr_networks)
