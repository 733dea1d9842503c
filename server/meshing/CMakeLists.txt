inr_library(meshing SOURCES cube_cases.cc mesh_file.cc surface.cc PUBLIC inr_formats)
