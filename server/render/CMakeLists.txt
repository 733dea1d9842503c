inr_library(render SOURCES rays.cc PUBLIC inr_tensors)
