// Posed photographs in a zip, tar or tar.gz: Blender's, instant-ngp's, nerfstudio's, COLMAP's and LLFF's conventions.
// Thread-safe, and no call throws. INVALID_ARGUMENT names the file within the archive, and the field.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/scene.pb.h"

#include "server/base/compute_pool.h"
#include "server/base/signal.h"

namespace inr {

// By the first bytes alone.
bool IsSceneArchive(std::string_view file);

struct SceneReading {
  // Each side is divided by this, and rounded.
  int downscale = 1;
  // Asked before each picture, from any thread. An error ends the reading.
  std::function<absl::Status()> check_active = [] { return absl::OkStatus(); };
};

struct DecodedScene {
  std::string format;  // As in v1::Signal.
  Signal signal;
};

// The cameras are checked, and at the size of the reduced pictures. The scene's layout is left unset. Pictures that
// would take more than limits::kSceneBytes are refused before any is decoded.
absl::StatusOr<DecodedScene> DecodeScene(std::string_view file, const SceneReading& how, Compute compute);

// Proves a scene of any size sound by decoding every picture, but keeps only thumbnails. The domain's cameras are at
// the pictures' full size, and its layout is set. The signal has no arrays.
absl::StatusOr<DecodedScene> SurveyScene(std::string_view file, const std::function<absl::Status()>& check_active,
                                         Compute compute);

struct PictureSize {
  int width = 0;
  int height = 0;
};

// The checked cameras of a bare transforms*.json, a bare poses_bounds.npy, or an archive, whose pictures are optional.
// `fallback` is their size where neither the file nor a picture gives one; if it is 0 by 0, that is an error.
absl::StatusOr<std::vector<v1::Camera>> ReadCameras(std::string_view file, PictureSize fallback);

}  // namespace inr
