#pragma once

#include "absl/status/status.h"

#include "server/formats/picture.h"

namespace inr {

// Writes float32 OpenEXR with lossless compression and premultiplied alpha. OpenEXR's errors are thrown.
absl::Status EncodeExr(const PictureLayout& layout, RowSource rows, ByteSink sink);

}  // namespace inr
