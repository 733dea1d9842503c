inr_library(render
  SOURCES occupancy_tracker.cc radiance_field.cc stage.cc tracer.cc
  PUBLIC inr_networks inr_scenes)
