# Apart from the codecs, so that the command-line client loads no image library.
inr_library(npy SOURCES npy.cc PUBLIC inr_base)

# libvips' headers need glibconfig.h, which only conda-forge's `glib` package has, and environment.yml does not list it.
# third_party/ holds that file from glib 2.90.0 for linux-64 (LGPL-2.1-or-later). Once `glib` is listed, delete the
# folder and these three lines.
list(FILTER vips_INCLUDE_DIRS EXCLUDE REGEX "/lib/glib-2.0/include$")
list(APPEND vips_INCLUDE_DIRS ${CMAKE_CURRENT_SOURCE_DIR}/third_party)
set_target_properties(PkgConfig::vips PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${vips_INCLUDE_DIRS}")

inr_library(formats
  SOURCES exr_decoder.cc exr_encoder.cc picture.cc picture_signal.cc spool_file.cc vips_decoder.cc vips_encoder.cc
          vips_runtime.cc
  PUBLIC inr_base
  PRIVATE inr_npy OpenEXR::OpenEXR PkgConfig::vips)
