// Matches a manifest's frames with their pictures, of which only the headers are read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "inr/v1/scene.pb.h"

#include "server/formats/manifest.h"
#include "server/formats/scene.h"

namespace inr {

struct SceneView {
  const Frame* frame;
  v1::Camera camera;  // Checked, named, and at the size of the picture.
  int64_t pixels;     // Of the picture or its mask, whichever has more.
};

struct SceneViews {
  std::vector<SceneView> views;
  bool upright = false;     // Whether the pictures' EXIF orientation applies.
  bool deep = false;        // Whether any has 16 bits.
  std::string icc_profile;  // If they share one.
};

// A view for each frame, in order. `fallback` is the size of those that have none and no picture to give one.
absl::StatusOr<SceneViews> MatchViews(const Archive& archive, const Manifest& manifest, PictureSize fallback,
                                      absl::FunctionRef<absl::Status()> check_active);

}  // namespace inr
