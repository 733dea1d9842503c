// What a view tells about a region of space, for carving from coarse to fine. Every answer errs towards keeping.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/base/compute_pool.h"
#include "server/scenes/training_views.h"

namespace inr {

struct Ball {
  kernels::Vec3 centre;
  float radius;
};

// Sights work in floats, on positions less `origin` and divided by `unit`.
struct SightFrame {
  kernels::Vec3d origin;
  double unit;
};

class Sight {
 public:
  enum class Answer : uint8_t {
    kUnseen,  // No part is in the picture.
    kEmpty,   // All of it is, and only the backdrop shows there.
    kEdge,    // Part of it is, and only the backdrop shows there.
    kSeen,    // All of it is, and no part of it will be found empty.
    kMixed,
  };

  Sight() = default;
  // With a backdrop, it keeps a silhouette of at most `side` blocks a side, which is below 256.
  Sight(const TrainingView& view, const SightFrame& frame, const std::optional<Backdrop>& backdrop, int side);

  kernels::Vec3 position() const { return position_; }
  // The angle that a block of the silhouette spans.
  float resolution() const { return 1 / (blocks_per_pixel_ * camera_.fx); }
  // Whether the picture shows nothing but the backdrop.
  bool blank() const { return blank_; }
  // Whether the backdrop surrounds all that it shows.
  bool whole() const { return whole_; }
  // Whether it can find anything empty.
  bool carves() const { return !sums_.empty(); }

  // The ball's centre is relative to position().
  Answer Look(const Ball& ball) const;

 private:
  void TraceSilhouette(const TrainingView& view, const Backdrop& backdrop, int side);
  // Of the blocks that show any object, without the right column and the bottom row.
  int Count(int left, int top, int right, int bottom) const;
  Answer LookAt(kernels::Point2 low, kernels::Point2 high) const;

  kernels::Camera camera_;
  kernels::Vec3 position_;
  float reach_;
  float stretch_ = 0;  // The most pixels per radian anywhere in the picture.
  float blocks_per_pixel_ = 1;
  int stride_ = 0;
  bool blank_ = false;
  bool whole_ = false;
  // A summed-area table of the blocks that show any object.
  std::vector<uint16_t> sums_;
};

std::vector<Sight> MakeSights(std::span<const TrainingView> views, const SightFrame& frame,
                              const std::optional<Backdrop>& backdrop, Compute compute);

}  // namespace inr
