inr_library(metrics SOURCES metrics.cc PUBLIC inr_base prometheus-cpp::core)
