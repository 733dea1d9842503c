// The formats that libvips writes. docs/formats.md gives their depths and settings.
#pragma once

#include "absl/status/status.h"

#include "server/formats/picture.h"

namespace inr {

absl::Status EncodePng(const PictureLayout& layout, RowSource rows, ByteSink sink);
absl::Status EncodeJpeg(const PictureLayout& layout, RowSource rows, ByteSink sink);
absl::Status EncodeWebp(const PictureLayout& layout, RowSource rows, ByteSink sink);
absl::Status EncodeTiff(const PictureLayout& layout, RowSource rows, ByteSink sink);

}  // namespace inr
