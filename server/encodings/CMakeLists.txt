inr_library(encodings SOURCES encoding.cc grid.cc sinusoids.cc PUBLIC inr_tensors)
