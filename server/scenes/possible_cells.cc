#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "server/base/checked_size.h"
#include "server/scenes/layout.h"
#include "server/scenes/sight.h"
#include "server/scenes/space.h"

namespace inr {
namespace {

using kernels::Space;
using kernels::Vec3;
using Cell = kernels::Vector<int>;

// Carving starts from cubes of this many cells a side, which are whole bricks.
constexpr int kTaskCells = 16;
// With this many views, what only one of them sees, and in the nearer half of its way to the focus, is a floater.
constexpr size_t kLeastViewsToDoubtOne = 8;

// Lies within the convex hull of two balls, which may be the same.
struct Region {
  Ball inner;
  Ball outer;
  bool single;
};

class Carver {
 public:
  Carver(const Signal& scene, const v1::SceneLayout& layout, int bricks, Compute compute)
      : space_(SpaceOf(layout)), bricks_(bricks), words_(static_cast<size_t>(bricks) * bricks * bricks) {
    const auto& [x, y, z] = space_.to_local.rows;
    const float gain = 1 / Dot(x, Cross(y, z));
    from_local_ = {{Cross(y, z) * gain, Cross(z, x) * gain, Cross(x, y) * gain}};
    sights_ = MakeSights(TrainingViews(scene), {space_.origin, space_.unit},
                         scene.domain.has_alpha() ? std::optional(Backdrop{}) : std::nullopt, compute);
    const Vec3 focus =
        ((kernels::Vec3d{layout.focus(0), layout.focus(1), layout.focus(2)} - space_.origin) * (1 / space_.unit))
            .As<float>();
    const bool doubt = space_.kind != Space::Kind::kBounded && sights_.size() >= kLeastViewsToDoubtOne;
    for (const Sight& sight : sights_) trusted_from_.push_back(doubt ? Length(focus - sight.position()) / 2 : 0);
  }

  std::vector<uint64_t> Run(Compute compute) {
    const int64_t across = CeilDiv(4L * bricks_, kTaskCells);
    compute.ParallelFor(across * across * across, [&](int64_t task) {
      std::vector<int> undecided(sights_.size());
      std::iota(undecided.begin(), undecided.end(), 0);
      const kernels::Vector<int64_t> place = {task % across, task / across % across, task / across / across};
      Visit(place.As<int>() * kTaskCells, kTaskCells, 0, undecided, 0);
    });
    return std::move(words_);
  }

 private:
  // A view's evidence counts 2, or 1 where it needs a second view's.
  static constexpr int kEnough = 2;

  // The sights in `undecided` from `first` on may tell the cube's parts apart. The others have given `evidence`.
  void Visit(Cell corner, int size, int evidence, std::vector<int>& undecided, size_t first) {
    if (std::max({corner.x, corner.y, corner.z}) >= 4 * bricks_) return;
    const float half = 0.5F * static_cast<float>(size) / static_cast<float>(4 * bricks_);
    const Vec3 centre = corner.As<float>() * (1 / static_cast<float>(4 * bricks_)) + half;
    if (space_.kind == Space::Kind::kUnbounded && ContractedRadii(centre, half).first >= 2) return;
    const Region region = RegionOf(centre, half);
    const size_t end = undecided.size();
    int possible = 0;
    bool empty = false;
    for (size_t i = first; i < end && !empty; ++i) {
      const int index = undecided[i];
      if (evidence >= kEnough && !sights_[index].carves() && !Close(sights_[index], region)) continue;
      const Verdict verdict = Judge(index, region);
      empty = verdict.empty;
      evidence += verdict.certain;
      possible += verdict.possible;
      if (verdict.possible > 0 || verdict.at_edge) undecided.push_back(index);
    }
    if (!empty && evidence + possible >= kEnough) {
      if (size == 1) {
        words_[(corner.z / 4 * bricks_ + corner.y / 4) * bricks_ + corner.x / 4] |=
            uint64_t{1} << (corner.z % 4 * 16 + corner.y % 4 * 4 + corner.x % 4);
      }
      for (int part = 0; size > 1 && part < 8; ++part)
        Visit(corner + Cell{part & 1, part >> 1 & 1, part >> 2} * (size / 2), size / 2, evidence, undecided, end);
    }
    undecided.resize(end);
  }

  struct Verdict {
    bool empty;
    bool at_edge;  // Whether it may yet find some parts empty, though it is evidence for none.
    int certain;   // Evidence for every part of the region.
    int possible;  // Or else the most for any part.
  };

  bool Close(const Sight& sight, const Region& region) const {
    const auto reaches = [&](const Ball& ball) {
      return Length(ball.centre - sight.position()) - ball.radius < space_.near;
    };
    return reaches(region.inner) || (!region.single && reaches(region.outer));
  }

  Verdict Judge(int index, const Region& region) const {
    const Sight& sight = sights_[index];
    Ball ball = {region.inner.centre - sight.position(), region.inner.radius};
    const float distance = Length(ball.centre);
    float least = distance - ball.radius;
    float most = distance + ball.radius;
    if (!region.single) {
      // Moved along its cone to the inner ball's distance, the outer one looks the same, and one ball holds both.
      const Vec3 outer = region.outer.centre - sight.position();
      const float gain = distance / std::max(Length(outer), 1e-9F);
      least = std::min(least, Length(outer) - region.outer.radius);
      most = std::max(most, Length(outer) + region.outer.radius);
      ball = {(ball.centre + outer * gain) * 0.5F,
              Length(ball.centre - outer * gain) / 2 + std::max(ball.radius, region.outer.radius * gain)};
    }
    const Sight::Answer answer = sight.Look(ball);
    // Its rays begin beyond this, so whatever other views put here would hide from it, and block its neighbours' views.
    if (most < space_.near)
      return {.empty = answer == Sight::Answer::kSeen, .at_edge = answer != Sight::Answer::kUnseen};
    if (answer != Sight::Answer::kSeen && answer != Sight::Answer::kMixed)
      return {.empty = answer == Sight::Answer::kEmpty, .at_edge = answer == Sight::Answer::kEdge};
    const int weight = most >= trusted_from_[index] ? kEnough : 1;
    const bool uniform = least >= space_.near && (weight == 1 || least >= trusted_from_[index]);
    return answer == Sight::Answer::kSeen && uniform ? Verdict{.certain = weight} : Verdict{.possible = weight};
  }

  // The least and the greatest distance of a cube's points from the middle, where the contracted ball has radius 2.
  static std::pair<float, float> ContractedRadii(Vec3 centre, float half) {
    const Vec3 from = {std::abs(centre.x - 0.5F), std::abs(centre.y - 0.5F), std::abs(centre.z - 0.5F)};
    const Vec3 nearest = {std::max(from.x - half, 0.0F), std::max(from.y - half, 0.0F), std::max(from.z - half, 0.0F)};
    return {4 * Length(nearest), 4 * Length(from + half)};
  }

  // In the sights' frame.
  Region RegionOf(Vec3 centre, float half) const {
    const auto placed = [&](Vec3 local, float radius) { return Ball{from_local_.TransposedTimes(local), radius}; };
    if (space_.kind == Space::Kind::kBounded) return {placed(centre, half * Length(space_.sides)), {}, true};
    if (space_.kind == Space::Kind::kForwardFacing) {
      const float diagonal = half * std::max(Length(from_local_.TransposedTimes({1, 1, 0})),
                                             Length(from_local_.TransposedTimes({1, -1, 0})));
      const Vec3 front = space_.Unwarp(centre - Vec3{0, 0, half});
      const Vec3 back = space_.Unwarp(centre + Vec3{0, 0, half});
      return {placed(front, diagonal * front.z), placed(back, diagonal * back.z), false};
    }
    const Vec3 contracted = (centre + -0.5F) * 4.0F;
    const float diagonal = 4 * half * std::numbers::sqrt3_v<float>;
    const auto [least, most] = ContractedRadii(centre, half);
    if (most <= 1) return {placed(contracted, diagonal), {}, true};
    const auto expanded = [](float r) { return r <= 1 ? r : 1 / std::max(2 - r, 1 / Space::kHorizon); };
    if (Length(contracted) <= diagonal) return {placed({}, expanded(most)), {}, true};
    // Contraction keeps directions, so the cube stays in its cone.
    const float chord = 2 * std::sin(std::asin(diagonal / Length(contracted)) / 2);
    const Vec3 direction = Normalized(contracted);
    return {placed(direction * expanded(least), chord * expanded(least)),
            placed(direction * expanded(most), chord * expanded(most)), false};
  }

  Space space_;
  int bricks_;
  kernels::Matrix<float> from_local_;  // Transposed.
  std::vector<Sight> sights_;
  std::vector<float> trusted_from_;
  std::vector<uint64_t> words_;
};

}  // namespace

std::vector<uint64_t> PossibleCells(const Signal& scene, const v1::SceneLayout& layout, int bricks, Compute compute) {
  return Carver(scene, layout, bricks, compute).Run(compute);
}

}  // namespace inr
