inr_library(scenes
  SOURCES camera.cc hull.cc layout.cc paths.cc possible_cells.cc rig.cc sight.cc space.cc training_views.cc views.cc
  PUBLIC inr_base)
