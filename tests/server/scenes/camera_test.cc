#include "server/scenes/camera.h"

#include <limits>

#include "gtest/gtest.h"

#include "tests/server/scenes/cameras.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

v1::Camera Plain() { return LookingAt({4, 0, 0}, {}, 640, 480, 500); }

struct Lens {
  const char* name;
  bool fisheye;
  std::vector<double> radial;
  std::vector<double> tangential;
  kernels::Point2 projected;  // Of (0.5, -0.3, 1.25), by OpenCV's projectPoints.
};

std::vector<Lens> Lenses() {
  return {
      {"pinhole", false, {}, {}, {515.0000F, 117.6000F}},
      {"barrel", false, {-0.2, 0.05}, {0.002, -0.001}, {506.3087F, 123.0744F}},
      {"rational", false, {0.1, -0.02, 0.01, 0.2, 0.03, -0.01}, {0.002, -0.001}, {509.9602F, 120.8397F}},
      {"fisheye", true, {0.05, -0.01, 0.004, -0.001}, {}, {503.8548F, 124.4209F}},
  };
}

kernels::Camera With(const Lens& lens) {
  v1::Camera camera = Plain();
  camera.set_fy(510);
  camera.set_cx(315);
  camera.set_lens(lens.fisheye ? v1::Camera::FISHEYE : v1::Camera::PERSPECTIVE);
  camera.mutable_radial()->Assign(lens.radial.begin(), lens.radial.end());
  camera.mutable_tangential()->Assign(lens.tangential.begin(), lens.tangential.end());
  return KernelCamera(Must(CheckedCamera(camera)));
}

TEST(CameraTest, ProjectsAsOpenCvDoes) {
  for (const Lens& lens : Lenses()) {
    const auto [x, y] = With(lens).Project({0.5F, -0.3F, 1.25F});
    EXPECT_NEAR(x, lens.projected.u, 1e-3) << lens.name;
    EXPECT_NEAR(y, lens.projected.v, 1e-3) << lens.name;
  }
}

TEST(CameraTest, ARayProjectsToItsPixel) {
  for (const Lens& lens : Lenses()) {
    const kernels::Camera camera = With(lens);
    for (const float x : {0.0F, 100.5F, 315.0F, 640.0F}) {
      for (const float y : {0.0F, 240.0F, 479.5F}) {
        const Vec3 ray = camera.Through(x, y);
        EXPECT_NEAR(Length(ray), 1, 1e-6);
        EXPECT_NEAR(camera.Project(ray * 3).u, x, 2e-3) << lens.name;
        EXPECT_NEAR(camera.Project(ray * 3).v, y, 2e-3) << lens.name;
      }
    }
  }
}

TEST(CameraTest, AFisheyeSeesBehindItself) {
  v1::Camera wide = LookingAt({4, 0, 0}, {}, 400, 400, 100);
  wide.set_lens(v1::Camera::FISHEYE);
  const kernels::Camera camera = KernelCamera(wide);
  EXPECT_THAT(Numbers(camera.Through(400, 200)), IsNear({std::sin(2), 0, std::cos(2)}, 1e-6));
  EXPECT_NEAR(camera.Project(camera.Through(400, 200)).u, 400, 1e-3);
}

TEST(CameraTest, BothKindsOfAxesAndAnyScaleGiveTheSameRays) {
  v1::Camera flipped = Plain();
  flipped.set_axes(v1::Camera::OPENCV);
  for (int i = 0; i < 12; ++i)
    flipped.set_camera_to_world(i, Plain().camera_to_world(i) * std::array{3, -3, -3, 1}[i % 4]);
  for (const v1::Camera& given : {Plain(), flipped}) {
    const kernels::Camera camera = KernelCamera(Must(CheckedCamera(given)));
    EXPECT_THAT(Numbers(camera.position), IsNear({4, 0, 0}, 0));
    // From +x with z up, the top right of the picture is towards +y and +z.
    EXPECT_THAT(Numbers(camera.to_world * camera.Through(640, 0)), IsNear(Normalized(Vec3d{-500, 320, 240}), 1e-6));
  }
}

TEST(CameraTest, ResizingKeepsTheView) {
  EXPECT_THAT(Numbers(KernelCamera(Resized(Plain(), 64, 96)).Through(10, 20)),
              IsNear(KernelCamera(Plain()).Through(100, 100).As<double>(), 1e-6));
}

TEST(CameraTest, RefusalsNameTheField) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const struct {
    const char* named;
    void (*spoil)(v1::Camera&);
  } cases[] = {
      {"width", [](v1::Camera& c) { c.set_height(0); }},
      {"width", [](v1::Camera& c) { c.set_width(1 << 20); }},
      {"fx", [](v1::Camera& c) { c.set_fy(-1); }},
      {"cx", [](v1::Camera& c) { c.set_cx(kNan); }},
      {"lens", [](v1::Camera& c) { c.set_lens(static_cast<v1::Camera::Lens>(9)); }},
      {"axes", [](v1::Camera& c) { c.set_axes(static_cast<v1::Camera::Axes>(9)); }},
      {"radial", [](v1::Camera& c) { c.mutable_radial()->Resize(7, 0); }},
      {"tangential", [](v1::Camera& c) { c.add_tangential(0); }},
      {"12 or 16", [](v1::Camera& c) { c.add_camera_to_world(0); }},
      {"finite", [](v1::Camera& c) { c.set_camera_to_world(3, kNan); }},
      {"transposed", [](v1::Camera& c) { c.mutable_camera_to_world()->Resize(16, 1); }},
      {"not a rotation", [](v1::Camera& c) { c.set_camera_to_world(0, 0.5); }},
      {"not a rotation", [](v1::Camera& c) { std::ranges::fill(*c.mutable_camera_to_world(), 0); }},
      {"reflection", [](v1::Camera& c) { c.set_camera_to_world(4, -1); }},
  };
  for (const auto& c : cases) {
    v1::Camera camera = Plain();
    c.spoil(camera);
    EXPECT_THAT(CheckedCamera(camera), FailsWith(absl::StatusCode::kInvalidArgument, c.named));
  }
}

}  // namespace
}  // namespace inr
