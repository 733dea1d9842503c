inr_library(tasks SOURCES image.cc pixel_source.cc radiance.cc task.cc PUBLIC inr_evaluation inr_networks PRIVATE inr_render)
