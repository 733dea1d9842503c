// The transforms*.json files of Blender's exporters, instant-ngp and nerfstudio.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "server/formats/manifest.h"

namespace inr {

// One file, which is at `path` among the pictures of `archive`.
absl::StatusOr<Manifest> ReadTransforms(const Archive& archive, std::string_view path, std::string_view text);

// The file at `path`, and after it the held-out frames of a transforms_test.json or transforms_val.json beside it.
absl::StatusOr<Manifest> ReadTransformsWithSplits(const Archive& archive, std::string_view path);

}  // namespace inr
