#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace inr::client {

// A RenderViewsRequest's `camera_file` for a scene's folder, its archive, or a single file of cameras. It leaves out
// what cameras do not depend on: points, COLMAP's observations, and all of each PNG and JPEG but its header.
// INVALID_ARGUMENT if the rest would not fit in a message.
absl::StatusOr<std::string> CameraFileAt(const std::filesystem::path& path);

}  // namespace inr::client
