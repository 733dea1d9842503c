// LLFF's poses_bounds.npy, which has a row for each picture in the order of their names.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "server/formats/manifest.h"

namespace inr {

// `file` is at `path` among the pictures of `archive`. With no pictures, the frames are named by their numbers.
absl::StatusOr<Manifest> ReadLlff(const Archive& archive, std::string_view path, std::string_view file);

}  // namespace inr
