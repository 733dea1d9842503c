// COLMAP's sparse models, in binary and as text.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "server/formats/manifest.h"

namespace inr {

// `cameras_path` is the model's cameras.bin or cameras.txt. `root` holds the folders `images` and `masks`.
absl::StatusOr<Manifest> ReadColmap(const Archive& archive, std::string_view root, std::string_view cameras_path);

}  // namespace inr
