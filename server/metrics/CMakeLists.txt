inr_library(metrics SOURCES metrics.cc PUBLIC inr_kernels prometheus-cpp::core)
