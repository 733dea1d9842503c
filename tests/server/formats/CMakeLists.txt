find_package(ZLIB REQUIRED)
inr_test(formats
  SOURCES decode_test.cc encode_test.cc npy_test.cc samples_test.cc
  LIBRARIES inr_formats inr_npy OpenEXR::OpenEXR PkgConfig::vips ZLIB::ZLIB)
