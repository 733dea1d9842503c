// The formats that libvips reads.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/signal.h"

namespace vips {
class VImage;
}  // namespace vips

namespace inr {

// Takes a grey or RGB picture within the limits, to be read from the top down. It may throw vips::VError, and is then
// called a second time.
using VipsReader = absl::FunctionRef<absl::Status(const vips::VImage& image, std::string_view icc_profile)>;

// `format` is PictureFormat's. A JPEG file is reduced by `shrink`, which is 1, 2, 4 or 8, as it is decoded.
absl::Status ReadWithVips(std::string_view file, std::string_view format, int shrink, VipsReader read);

// Applies the EXIF orientation.
vips::VImage Upright(const vips::VImage& image);

// Each of these turns its picture upright.
absl::StatusOr<Signal> DecodePng(std::string_view file);
absl::StatusOr<Signal> DecodeJpeg(std::string_view file);
absl::StatusOr<Signal> DecodeWebp(std::string_view file);
absl::StatusOr<Signal> DecodeTiff(std::string_view file);

}  // namespace inr
