# Apart from the codecs, so that the command-line client loads no image library.
inr_library(npy SOURCES npy.cc PUBLIC inr_base)

inr_library(formats
  SOURCES exr_decoder.cc exr_encoder.cc picture.cc picture_signal.cc spool_file.cc vips_decoder.cc vips_encoder.cc
          vips_runtime.cc
  PUBLIC inr_base
  PRIVATE inr_npy OpenEXR::OpenEXR PkgConfig::vips)
