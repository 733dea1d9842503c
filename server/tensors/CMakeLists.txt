inr_library(tensors
  SOURCES custom_gradient.cc guarded.cc parameters.cc safetensors.cc uploaded.cc weights_file.cc
  PUBLIC inr_kernels LibTorch)
