inr_library(scenes SOURCES camera.cc space.cc PUBLIC inr_base)
