inr_library(encodings SOURCES encoding.cc grid.cc PUBLIC inr_tensors)
