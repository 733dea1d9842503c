#include "server/scenes/hull.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <queue>
#include <vector>

namespace inr {
namespace {

using kernels::Vec3;
using kernels::Vec3d;

// Of the longest side. Parts of the object that have the backdrop's colour are carved away, so that leaves more.
constexpr double kAlphaMargin = 0.01;
constexpr double kColourMargin = 0.05;
constexpr double kAcceptedMiss = 0.002;
constexpr int kFewViews = 16;
constexpr int kSamplesAcross = 32;
// Bounds the time. A search that is cut short gives a looser bound.
constexpr int kMaxSplits = 4000;

// Finds how far the hull extends in a direction, by always splitting the cube that reaches furthest.
class Extent {
 public:
  Extent(std::span<const Sight> sights, int least_views, float smallest)
      : sights_(sights), least_views_(least_views), smallest_(smallest), undecided_(sights.size()) {
    std::iota(undecided_.begin(), undecided_.end(), 0);
  }

  std::optional<float> Along(Vec3 direction) {
    std::priority_queue<Cube> cubes;
    cubes.push({.reach = 1, .half = 1, .count = sights_.size()});
    for (int splits = 0; !cubes.empty(); ++splits) {
      const Cube parent = cubes.top();
      if (parent.half <= smallest_ || splits == kMaxSplits) return parent.reach;
      cubes.pop();
      for (int corner = 0; corner < 8; ++corner) {
        const auto side = [&](int bit) { return (corner & bit) == 0 ? -0.5F : 0.5F; };
        Cube cube = {.centre = parent.centre + Vec3{side(1), side(2), side(4)} * parent.half, .half = parent.half / 2};
        cube.reach = Dot(cube.centre, direction) + cube.half;
        if (Survives(parent, cube)) cubes.push(cube);
      }
    }
    return std::nullopt;
  }

 private:
  struct Cube {
    float reach;
    Vec3 centre;
    float half;
    int seen_by;
    // Its part of `undecided_`: the sights that may tell its parts apart.
    size_t first;
    size_t count;

    bool operator<(const Cube& other) const { return reach != other.reach ? reach < other.reach : half > other.half; }
  };

  bool Survives(const Cube& parent, Cube& cube) {
    cube.seen_by = parent.seen_by;
    cube.first = undecided_.size();
    bool empty = false;
    int perhaps = 0;
    for (size_t i = parent.first; i < parent.first + parent.count && !empty; ++i) {
      const uint16_t index = undecided_[i];
      const Sight& sight = sights_[index];
      const Sight::Answer answer =
          sight.Look({cube.centre - sight.position(), cube.half * std::numbers::sqrt3_v<float>});
      empty = answer == Sight::Answer::kEmpty;
      if (answer == Sight::Answer::kSeen) ++cube.seen_by;
      if (answer == Sight::Answer::kMixed) ++perhaps;
      if (answer == Sight::Answer::kMixed || answer == Sight::Answer::kEdge) undecided_.push_back(index);
    }
    cube.count = undecided_.size() - cube.first;
    if (!empty && cube.seen_by + perhaps >= least_views_) return true;
    undecided_.resize(cube.first);
    return false;
  }

  std::span<const Sight> sights_;
  int least_views_;
  float smallest_;
  std::vector<uint16_t> undecided_;
};

// In the sights' frame, round what at least `least_views` of them see and none sees through.
std::optional<Box> Carve(std::span<const Sight> sights, int least_views, Compute compute) {
  float smallest = 1;
  for (const Sight& sight : sights) smallest = std::min(smallest, sight.resolution() / 2);
  constexpr Vec3 kDirections[] = {{-1, 0, 0}, {0, -1, 0}, {0, 0, -1}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  std::array<float, 6> reach;
  compute.ParallelFor(6, [&](int64_t i) {
    reach[i] = Extent(sights, least_views, std::clamp(smallest, 1e-4F, 1e-2F)).Along(kDirections[i]).value_or(-2);
  });
  if (std::ranges::min(reach) < -1) return std::nullopt;
  return Box{{-reach[0], -reach[1], -reach[2]}, {reach[3], reach[4], reach[5]}};
}

bool Hits(Vec3d from, Vec3d direction, const Box& box) {
  double enter = 0;
  double leave = std::numeric_limits<double>::infinity();
  for (int axis = 0; axis < 3; ++axis) {
    const double a = (box.lower[axis] - from[axis]) / direction[axis];
    const double b = (box.upper[axis] - from[axis]) / direction[axis];
    enter = std::max(enter, std::min(a, b));
    leave = std::min(leave, std::max(a, b));
  }
  return enter <= leave;
}

double MissedShare(std::span<const TrainingView> views, const Backdrop& backdrop, const Box& box) {
  double shown = 0;
  double missed = 0;
  for (const TrainingView& view : views) {
    for (int i = 0; i < kSamplesAcross * kSamplesAcross; ++i) {
      const int x = (2 * (i % kSamplesAcross) + 1) * view.camera().width / (2 * kSamplesAcross);
      const int y = (2 * (i / kSamplesAcross) + 1) * view.camera().height / (2 * kSamplesAcross);
      const TrainingView::Pixel pixel = view.At(x, y);
      if (pixel.masked || !TrainingView::ShowsObject(pixel, backdrop)) continue;
      shown += pixel.alpha;
      if (!Hits(view.camera().position, view.Ray(static_cast<float>(x) + 0.5F, static_cast<float>(y) + 0.5F), box))
        missed += pixel.alpha;
    }
  }
  return shown > 0 ? missed / shown : 0;
}

}  // namespace

std::optional<Hull> FindHull(std::span<const TrainingView> views, const Backdrop& backdrop, const SightFrame& region,
                             Compute compute) {
  const std::vector<Sight> sights = MakeSights(views, region, backdrop, compute);
  const int count = static_cast<int>(sights.size());
  std::optional<Hull> hull;
  // Much that few views see survives only for that reason. So start from what most see, unless that leaves some out.
  // An object in one piece is wholly within each view that has the backdrop all round it.
  const auto whole = static_cast<int>(std::ranges::count_if(sights, &Sight::whole));
  for (const int least_views : {count <= kFewViews ? std::max(whole, count / 2) : count / 2, count / 8, 0}) {
    if (sights.empty() || (hull && hull->missed <= kAcceptedMiss)) break;
    const std::optional<Box> tight = Carve(sights, std::max(least_views, std::min(count, 2)), compute);
    if (!tight) continue;
    const Vec3d sides = tight->upper - tight->lower;
    const double margin = (backdrop.colour ? kColourMargin : kAlphaMargin) * std::max({sides.x, sides.y, sides.z});
    const Box box = {region.origin + (tight->lower + -margin) * region.unit,
                     region.origin + (tight->upper + margin) * region.unit};
    hull = {box, MissedShare(views, backdrop, box)};
  }
  return hull;
}

}  // namespace inr
