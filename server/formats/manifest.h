// What a scene's camera files say, in one form for all conventions.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/scene.pb.h"

#include "server/formats/archive.h"

namespace inr {

struct FoundPicture {
  std::string path;   // Empty if there is none.
  int reduction = 1;  // N, if it was found in a folder such as images_N.

  explicit operator bool() const { return !path.empty(); }
};

struct Frame {
  std::string source;  // The file and the place in it, for messages.
  // Not yet checked. Its size is 0 by 0 if the file gives none, and its name is the picture's as the file has it.
  v1::Camera camera;
  // What depends on the size: fields of view in radians that, unless 0, stand for fx and fy; and a central cx and cy.
  std::array<double, 2> angles = {};
  std::array<bool, 2> centred = {};
  FoundPicture picture;
  FoundPicture mask;
  bool mask_inverted = false;
  bool held_out = false;
  std::optional<std::array<float, 2>> depth_range;
};

// Keeps an even share of the finite points that it is given, and never more than about a million.
class PointSample {
 public:
  void Add(const std::array<double, 3>& point);
  const std::vector<std::array<float, 3>>& points() const { return points_; }

 private:
  std::vector<std::array<float, 3>> points_;
  int64_t offered_ = 0;
  int64_t stride_ = 1;
};

struct Manifest {
  std::string convention;  // As in v1::Scene.
  std::string root;        // The scene's folder within the archive.
  std::vector<Frame> frames;
  PointSample points;

  // Refuses more frames than an archive can have pictures for.
  absl::Status Add(Frame frame);
};

// Finds the scene in an archive. Of several conventions in one folder, it reads the first that has any picture.
absl::StatusOr<Manifest> ReadManifest(const Archive& archive);

// `folder`, or if there is none the least reduced of `folder`_2, `folder`_4 and so on.
FoundPicture FindFolder(const Archive& archive, const std::string& folder);

// The picture that a manifest in `folder` calls `name`, whatever its case or extension. A path from another machine is
// matched by its longest tail.
FoundPicture FindPicture(const Archive& archive, std::string_view folder, std::string_view name);

bool HasPictureExtension(std::string_view path);

}  // namespace inr
