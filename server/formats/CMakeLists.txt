# Apart from the codecs, so that the command-line client loads no image library.
inr_library(npy SOURCES npy.cc PUBLIC inr_base)

inr_library(formats
  SOURCES archive.cc area_reducer.cc colmap.cc exr_decoder.cc exr_encoder.cc llff.cc manifest.cc photograph.cc picture.cc
          picture_signal.cc ply_points.cc scene.cc scene_views.cc spool_file.cc transforms.cc vips_decoder.cc
          vips_encoder.cc vips_runtime.cc
  PUBLIC inr_base
  PRIVATE absl::cleanup inr_npy inr_scenes nlohmann_json::nlohmann_json OpenEXR::OpenEXR PkgConfig::archive
          PkgConfig::vips)
