inr_library(tensors
  SOURCES custom_gradient.cc guarded.cc parameters.cc safetensors.cc
  PUBLIC inr_kernels LibTorch)
