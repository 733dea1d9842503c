#include "server/scenes/space.h"

#include <random>

#include "gtest/gtest.h"

#include "tests/server/scenes/cameras.h"

namespace inr {
namespace {

using kernels::Space;
using Layout = v1::SceneLayout;

// The frustum has its apex at (1, 2, 3), looks along x, and begins 2 from there.
Space SpaceOfKind(Layout::Space kind) {
  Layout layout;
  layout.set_space(kind);
  for (const double x : {-1, 0, 1}) layout.add_lower(x);
  for (const double x : {3, 2, 2}) layout.add_upper(x);
  for (const double x : {0.0, 0.25, 0.0, -0.5, 0.0, 0.0, 0.5, -1.5, 0.5, 0.0, 0.0, -0.5})
    layout.add_world_to_frustum(x);
  return SpaceOf(layout);
}

std::vector<double> InCube(Layout::Space kind, Vec3d world) {
  const Space space = SpaceOfKind(kind);
  return Numbers(space.Warp(space.Local(world), {}).position);
}

TEST(SpaceTest, MapsKnownPoints) {
  EXPECT_THAT(InCube(Layout::BOUNDED, {0, 1, 2}), IsNear({0.25, 0.5, 1}, 1e-6));
  EXPECT_THAT(InCube(Layout::UNBOUNDED, {1, 2, 1.5}), IsNear({0.5, 0.75, 0.5}, 1e-6));
  EXPECT_THAT(InCube(Layout::UNBOUNDED, {5, 1, 1.5}), IsNear({0.875, 0.5, 0.5}, 1e-6));
  EXPECT_THAT(InCube(Layout::FORWARD_FACING, {3, 2, 3}), IsNear({0.5, 0.5, 0}, 1e-6));
  EXPECT_THAT(InCube(Layout::FORWARD_FACING, {5, 6, 2}), IsNear({1, 0.25, 0.5}, 1e-6));
}

TEST(SpaceTest, UnwarpInvertsWarpWhoseVelocityIsItsDerivative) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::uniform_real_distribution<float> any(-1, 1);
  for (const auto kind : {Layout::BOUNDED, Layout::UNBOUNDED, Layout::FORWARD_FACING}) {
    const Space space = SpaceOfKind(kind);
    for (int i = 0; i < 200; ++i) {
      const Vec3 position = Vec3{any(random), any(random), any(random)} * 0.27F + 0.5F;
      const Vec3 direction = {any(random), any(random), any(random)};
      const Vec3 local = space.Unwarp(position);
      const kernels::Warped warped = space.Warp(local, direction);
      EXPECT_THAT(Numbers(warped.position), IsNear(position.As<double>(), 1e-6)) << kind;
      constexpr float kStep = 2e-3F;
      const Vec3 change =
          space.Warp(local + direction * kStep, {}).position - space.Warp(local - direction * kStep, {}).position;
      EXPECT_THAT(Numbers(warped.velocity), IsNear(change.As<double>() * (0.5 / kStep), 1e-3)) << kind;
    }
  }
}

}  // namespace
}  // namespace inr
