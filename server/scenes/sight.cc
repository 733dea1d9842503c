#include "server/scenes/sight.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"

namespace inr {
namespace {

using kernels::Point2;
using kernels::Vec3;

constexpr int kMaxSide = 255;
constexpr double kBlocks = 1 << 25;  // Of all silhouettes together.

// Sampled, with a margin for what lies between the samples.
float Stretch(const kernels::Camera& camera) {
  constexpr int kSteps = 8;
  const float nudge = 0.01F * std::min(camera.fx, camera.fy);
  float most = 0;
  for (int row = 0; row <= kSteps; ++row) {
    for (int column = 0; column <= kSteps; ++column) {
      const float x = static_cast<float>(camera.width * column) / kSteps;
      const float y = static_cast<float>(camera.height * row) / kSteps;
      const Vec3 ray = camera.Through(x, y);
      const Vec3 across = camera.Through(x + nudge, y) - ray;
      const Vec3 down = camera.Through(x, y + nudge) - ray;
      // The rows of the inverse Jacobian.
      most = std::max(most, nudge * std::max(Length(across), Length(down)) / Length(Cross(across, down)));
    }
  }
  return 1.1F * most;
}

}  // namespace

Sight::Sight(const TrainingView& view, const SightFrame& frame, const std::optional<Backdrop>& backdrop, int side)
    : camera_(view.camera()),
      position_(((camera_.position - frame.origin) * (1 / frame.unit)).As<float>()),
      reach_(view.reach()) {
  if (camera_.fisheye || camera_.distorted) stretch_ = Stretch(camera_);
  if (backdrop) TraceSilhouette(view, *backdrop, side);
}

void Sight::TraceSilhouette(const TrainingView& view, const Backdrop& backdrop, int side) {
  const auto block = static_cast<int>(CeilDiv(std::max(camera_.width, camera_.height), side));
  const auto rows = static_cast<int>(CeilDiv(camera_.height, block));
  blocks_per_pixel_ = 1 / static_cast<float>(block);
  stride_ = static_cast<int>(CeilDiv(camera_.width, block)) + 1;
  sums_.resize(static_cast<size_t>(stride_) * (rows + 1));
  std::vector<uint8_t> flags;
  for (int row = 0; row < rows; ++row) {
    flags.assign(static_cast<size_t>(stride_) * block, 0);
    for (int y = row * block; y < std::min(camera_.height, (row + 1) * block); ++y)
      view.MarkRow(y, backdrop, std::span(flags).first(camera_.width));
    uint16_t* sums = &sums_[static_cast<size_t>(stride_) * (row + 1)];
    const uint8_t* flag = flags.data();
    for (int column = 1, so_far = 0; column < stride_; ++column) {
      uint8_t any = 0;
      for (int x = 0; x < block; ++x) any |= *flag++;
      so_far += any;
      sums[column] = sums[column - stride_] + so_far;
    }
  }
  blank_ = sums_.back() == 0;
  whole_ = rows > 2 && stride_ > 3 && Count(1, 1, stride_ - 2, rows - 1) == sums_.back();
}

int Sight::Count(int left, int top, int right, int bottom) const {
  return sums_[bottom * stride_ + right] - sums_[bottom * stride_ + left] - sums_[top * stride_ + right] +
         sums_[top * stride_ + left];
}

Sight::Answer Sight::Look(const Ball& ball) const {
  const Vec3 at = camera_.to_world.TransposedTimes(ball.centre);
  const float r = ball.radius;
  const bool pinhole = !camera_.fisheye && !camera_.distorted;
  if (pinhole && at.z > 1.01F * r) {
    // Where the planes through the camera touch the ball.
    const float square = at.z * at.z - r * r;
    const float gain = 1 / square;
    const Point2 centre = {at.x * at.z * gain * camera_.fx + camera_.cx, at.y * at.z * gain * camera_.fy + camera_.cy};
    const Point2 half = {r * std::sqrt(at.x * at.x + square) * gain * camera_.fx,
                         r * std::sqrt(at.y * at.y + square) * gain * camera_.fy};
    return LookAt({centre.u - half.u, centre.v - half.v}, {centre.u + half.u, centre.v + half.v});
  }
  const float distance = Length(at);
  if (!(distance > r)) return Answer::kMixed;
  const float spread = std::asin(r / distance);
  const float angle = std::atan2(std::sqrt(at.x * at.x + at.y * at.y), at.z);
  if (angle - spread > reach_) return Answer::kUnseen;
  // Beyond its reach a lens may fold.
  if (pinhole || angle > reach_) return Answer::kMixed;
  const auto [x, y] = camera_.Project(at);
  const float half = spread * stretch_;
  return LookAt({x - half, y - half}, {x + half, y + half});
}

Sight::Answer Sight::LookAt(Point2 low, Point2 high) const {
  const auto width = static_cast<float>(camera_.width);
  const auto height = static_cast<float>(camera_.height);
  if (high.u < 0 || high.v < 0 || low.u > width || low.v > height) return Answer::kUnseen;
  // Half a pixel more, since a picture may have been sampled at its pixels' centres alone.
  low = {low.u - 0.5F, low.v - 0.5F};
  high = {high.u + 0.5F, high.v + 0.5F};
  const bool inside = low.u >= 0 && low.v >= 0 && high.u < width && high.v < height;
  if (sums_.empty()) return inside ? Answer::kSeen : Answer::kMixed;
  const auto block = [&](float pixels) { return static_cast<int>(pixels * blocks_per_pixel_); };
  const int left = block(kernels::Most(low.u, 0.0F));
  const int top = block(kernels::Most(low.v, 0.0F));
  const int right = block(kernels::Least(high.u, width - 0.5F)) + 1;
  const int bottom = block(kernels::Least(high.v, height - 0.5F)) + 1;
  const int count = Count(left, top, right, bottom);
  if (count == 0) return inside ? Answer::kEmpty : Answer::kEdge;
  return inside && count == (right - left) * (bottom - top) ? Answer::kSeen : Answer::kMixed;
}

std::vector<Sight> MakeSights(std::span<const TrainingView> views, const SightFrame& frame,
                              const std::optional<Backdrop>& backdrop, Compute compute) {
  const auto side = static_cast<int>(std::min<double>(kMaxSide, std::sqrt(kBlocks / std::ssize(views))));
  std::vector<Sight> sights(views.size());
  compute.ParallelFor(std::ssize(views), [&](int64_t i) { sights[i] = Sight(views[i], frame, backdrop, side); });
  // A picture of nothing at all is likelier a failed cut-out than the truth.
  std::erase_if(sights, [](const Sight& sight) { return sight.blank(); });
  return sights;
}

}  // namespace inr
