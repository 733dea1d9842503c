find_package(ZLIB REQUIRED)
inr_test(formats
  SOURCES decode_test.cc encode_test.cc npy_test.cc samples_test.cc
  LIBRARIES inr_formats inr_npy OpenEXR::OpenEXR PkgConfig::vips ZLIB::ZLIB)
inr_test(scene_files
  SOURCES scene_samples_test.cc scene_test.cc
  LIBRARIES inr_formats inr_scenes nlohmann_json::nlohmann_json PkgConfig::archive PkgConfig::vips)
