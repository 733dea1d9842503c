// The views of a scene that its layout may depend on.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/base/signal.h"
#include "server/kernels/rays/camera.h"

namespace inr {

// What shows where there is no object.
struct Backdrop {
  // Unset where it is transparency.
  std::optional<kernels::Vec3> colour;
};

// Points into its scene.
class TrainingView {
 public:
  struct Pixel {
    kernels::Vec3 colour;
    float alpha;
    bool masked;
  };

  TrainingView(const Signal& scene, int index, int64_t first_pixel);

  int index() const { return index_; }
  const kernels::Camera& camera() const { return camera_; }
  // Unit vectors in the caller's frame.
  kernels::Vec3d Direction(kernels::Vec3 own) const { return (camera_.to_world * own).As<double>(); }
  kernels::Vec3d Ray(float x, float y) const { return Direction(camera_.Through(x, y)); }
  kernels::Vec3d axis() const { return Direction({0, 0, 1}); }

  // Places evenly spread along the picture's edge, its corners among them.
  std::vector<kernels::Point2> Border() const;
  // The largest angle between the axis and a ray.
  float reach() const { return reach_; }
  // Whether a point is in the picture.
  bool Sees(kernels::Vec3d point) const;

  Pixel At(int x, int y) const;
  static bool ShowsObject(const Pixel& pixel, const Backdrop& backdrop);
  // Sets the flags of the pixels in a row that show more than the backdrop, or are masked.
  void MarkRow(int y, const Backdrop& backdrop, std::span<uint8_t> flags) const;

 private:
  int index_;
  kernels::Camera camera_;
  float reach_ = 0;
  float cos_reach_;
  const Array* pixels_;
  int64_t first_pixel_;
  const uint8_t* mask_ = nullptr;
};

// Those that are not held out.
std::vector<TrainingView> TrainingViews(const Signal& scene);

// At most `most` of `items`, evenly spread.
template <typename T>
std::vector<T> Thinned(const std::vector<T>& items, size_t most) {
  if (items.size() <= most) return items;
  std::vector<T> kept;
  kept.reserve(most);
  for (size_t i = 0; i < most; ++i) kept.push_back(items[i * items.size() / most]);
  return kept;
}

// Transparency if much of the pictures is transparent, or else the one colour that surrounds them, if there is one.
std::optional<Backdrop> FindBackdrop(std::span<const TrainingView> views);

}  // namespace inr
