// The formats that libvips reads. Each is turned upright by its EXIF orientation.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "server/base/signal.h"

namespace inr {

absl::StatusOr<Signal> DecodePng(std::string_view file);
absl::StatusOr<Signal> DecodeJpeg(std::string_view file);
absl::StatusOr<Signal> DecodeWebp(std::string_view file);
absl::StatusOr<Signal> DecodeTiff(std::string_view file);

}  // namespace inr
