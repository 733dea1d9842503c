#include "server/scenes/paths.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "server/scenes/camera.h"
#include "tests/server/scenes/cameras.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using Cameras = std::vector<v1::Camera>;
using testing::DoubleNear;
using testing::Pointwise;

constexpr double kDegree = std::numbers::pi / 180;
constexpr Vec3d kFocus = {10, -20, 5};

v1::Camera LookAt(Vec3d from, Vec3d target, Vec3d up = {0, 0, 1}) {
  return Must(CheckedCamera(LookingAt(from, target, 40, 30, 50, up)));
}

Vec3d Column(const v1::Camera& camera, int i) {
  return {camera.camera_to_world(i), camera.camera_to_world(4 + i), camera.camera_to_world(8 + i)};
}
Vec3d Position(const v1::Camera& camera) { return Column(camera, 3); }

v1::Camera Around(double azimuth, double elevation, double distance = 4) {
  const double level = std::cos(elevation * kDegree);
  const Vec3d offset = {level * std::cos(azimuth * kDegree), level * std::sin(azimuth * kDegree),
                        std::sin(elevation * kDegree)};
  return LookAt(kFocus + offset * distance, kFocus);
}

v1::Scene SceneOf(const Cameras& cameras) {
  v1::Scene scene;
  for (const v1::Camera& camera : cameras) *scene.add_views()->mutable_camera() = camera;
  for (int axis = 0; axis < 3; ++axis) {
    scene.mutable_layout()->add_focus(kFocus[axis]);
    scene.mutable_layout()->add_up(axis == 2 ? 1 : 0);
  }
  return scene;
}

// Each is a proper camera that is close to the one before, and the first is close to the last.
void ExpectSmoothLoop(const Cameras& cameras, double longest_step) {
  for (size_t i = 0; i < cameras.size(); ++i) {
    EXPECT_THAT(Must(CheckedCamera(cameras[i])).camera_to_world(),
                Pointwise(DoubleNear(1e-9), cameras[i].camera_to_world()));
    const v1::Camera& next = cameras[(i + 1) % cameras.size()];
    EXPECT_LT(Length(Position(next) - Position(cameras[i])), longest_step) << i;
    EXPECT_GT(Dot(Column(next, 1), Column(cameras[i], 1)), 0.98) << i;
  }
}

void ExpectUprightAndFocused(const v1::Camera& camera) {
  EXPECT_NEAR(Column(camera, 0).z, 0, 1e-9);
  EXPECT_GT(Column(camera, 1).z, 0);
  EXPECT_NEAR(Dot(Column(camera, 2), Normalized(Position(camera) - kFocus)), 1, 1e-9);
}

TEST(PathTest, GoesEvenlyAlongUnevenKeys) {
  Cameras keys;
  for (const double x : {0, 1, 5, 10}) keys.push_back(LookAt({x, 0, 0}, {x, 1, 0}));
  const Cameras path = Must(PathThrough(keys, 21));
  for (int i = 0; i < 21; ++i) EXPECT_NEAR(Length(Position(path[i]) - Vec3d{i / 2.0, 0, 0}), 0, 1e-9);
}

TEST(PathTest, CurvesThroughItsKeysAndTurnsAtAnEvenRate) {
  const Cameras keys = {Around(0, 0), Around(40, 0), Around(80, 0), Around(120, 0)};
  const Cameras path = Must(PathThrough(keys, 13));
  for (int i = 0; i < 13; ++i) {
    const v1::Camera expected = Around(10 * i, 0);
    EXPECT_NEAR(Dot(Column(path[i], 2), Column(expected, 2)), 1, 1e-9);
    // A straight line between the middle keys would be 0.24 off.
    EXPECT_LT(Length(Position(path[i]) - Position(expected)), i % 4 == 0 ? 1e-9 : i / 4 == 1 ? 0.03 : 0.2);
  }
}

TEST(PathTest, TurnsHalfwayRoundAndZoomsOnTheSpot) {
  Cameras keys = {LookAt({}, {1, 0, 0}), Resized(LookAt({}, {-1, 0, 0}), 80, 60)};
  keys[1].set_fx(200);
  keys[1].add_radial(0.2);
  const Cameras path = Must(PathThrough(keys, 3));
  EXPECT_NEAR(std::abs(Column(path[1], 2).y), 1, 1e-9);
  EXPECT_NEAR(Column(path[1], 1).z, 1, 1e-9);
  EXPECT_NEAR(Column(path[2], 2).x, 1, 1e-9);
  EXPECT_EQ(path[1].width(), 40);
  EXPECT_DOUBLE_EQ(path[1].fx(), 75);
  EXPECT_DOUBLE_EQ(path[1].radial(0), 0.1);
}

TEST(PathTest, OddKeys) {
  Cameras keys = {Around(0, 10)};
  for (const int frames : {1, 3})
    EXPECT_THAT(Must(PathThrough(keys, frames)).back().camera_to_world(),
                Pointwise(DoubleNear(1e-9), keys[0].camera_to_world()));
  EXPECT_THAT(PathThrough({}, 2), FailsWith(absl::StatusCode::kInvalidArgument, "at least one"));
  keys.emplace_back(Around(0, 10)).set_lens(v1::Camera::FISHEYE);
  EXPECT_THAT(PathThrough(keys, 2), FailsWith(absl::StatusCode::kInvalidArgument, "fisheye"));
}

TEST(OrbitTest, CirclesWhatIsSurrounded) {
  Cameras cameras;
  for (int i = 0; i < 15; ++i) cameras.emplace_back(Around(24 * i, 10 + 20 * (i % 3), 3 + i % 3)).add_radial(0.1);
  cameras[0] = Resized(cameras[0], 400, 300);
  v1::Scene scene = SceneOf(cameras);
  for (int i = 0; i < 30; ++i) {
    *scene.add_views()->mutable_camera() = Around(0, -50, 40);
    scene.mutable_views()->rbegin()->set_held_out(true);
  }
  const Cameras orbit = Orbit(scene, 60);
  ExpectSmoothLoop(orbit, 0.37);
  for (const v1::Camera& camera : orbit) {
    ExpectUprightAndFocused(camera);
    EXPECT_NEAR(Length(Position(camera) - kFocus), 4, 1e-9);
    EXPECT_NEAR((Position(camera) - kFocus).z, 2, 1e-9);
    EXPECT_TRUE(camera.width() == 40 && camera.fx() == 50 && camera.radial().empty());
  }
  EXPECT_NEAR(Dot(Column(orbit[0], 0), Column(orbit[30], 0)), -1, 1e-9);
}

TEST(OrbitTest, StaysWithinAnArc) {
  Cameras cameras;
  for (int i = 0; i <= 40; ++i) cameras.push_back(Around(80 + 5 * i, i % 2 == 0 ? 10 : 30, 3 + i / 20.0));
  const Cameras orbit = Orbit(SceneOf(cameras), 120);
  ExpectSmoothLoop(orbit, 0.4);
  double widest = 0;
  for (const v1::Camera& camera : orbit) {
    ExpectUprightAndFocused(camera);
    const Vec3d offset = Position(camera) - kFocus;
    const double from_middle = std::atan2(-offset.y, -offset.x) / kDegree;
    widest = std::max(widest, std::abs(from_middle));
    EXPECT_NEAR(std::asin(offset.z / Length(offset)) / kDegree, 20, 10.5);
    EXPECT_NEAR(Length(offset), 4 + from_middle / 100, 0.2);
  }
  EXPECT_NEAR(widest, 80, 1);
}

TEST(OrbitTest, StaysWithinAPatchFromTheFrontOrFromAbove) {
  for (const Vec3d back : {Vec3d{0, 1, 0}, Vec3d{0, 0, 1}}) {
    const Vec3d top = {0, back.z, back.y};
    Cameras cameras;
    for (int i = 0; i < 15; ++i) {
      const Vec3d target = kFocus + Vec3d{i % 5 - 2.0, 0, 0} + top * std::floor(i / 5.0 - 1);
      cameras.push_back(LookAt(target + back * 20.0, target, top));
    }
    const Cameras orbit = Orbit(SceneOf(cameras), 40);
    ExpectSmoothLoop(orbit, 0.4);
    for (const v1::Camera& camera : orbit) {
      const Vec3d offset = Position(camera) - kFocus;
      EXPECT_NEAR(Dot(offset, back), 20, 0.1);
      EXPECT_LT(std::abs(offset.x), 2.01);
      EXPECT_LT(std::abs(Dot(offset, top)), 1.01);
      EXPECT_GT(Dot(Column(camera, 1), top), 0.99);
    }
    EXPECT_GT(Length(Position(orbit[10]) - Position(orbit[30])), 3);
  }
}

TEST(OrbitTest, FollowsCamerasThatLookOutward) {
  Cameras cameras;
  for (int i = 0; i < 8; ++i) cameras.push_back(LookAt(Position(Around(45 * i, 0, 1)), Position(Around(45 * i, 0, 2))));
  const Cameras orbit = Orbit(SceneOf(cameras), 64);
  ExpectSmoothLoop(orbit, 0.15);
  for (const v1::Camera& camera : orbit) EXPECT_LT(Dot(Column(camera, 2), Position(camera) - kFocus), -0.9);
}

TEST(OrbitTest, OneCameraStandsStill) {
  for (const v1::Camera& camera : {Around(30, 20), Around(30, 89.99), LookAt(kFocus, {})})
    ExpectSmoothLoop(Orbit(SceneOf({camera}), 4), 1e-9);
}

}  // namespace
}  // namespace inr
