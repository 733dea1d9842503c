// Cameras and vectors for the tests of scenes and their files.
#pragma once

#include <cmath>
#include <vector>

#include "gmock/gmock.h"

#include "server/scenes/camera.h"

namespace inr {

using kernels::Vec3;
using kernels::Vec3d;

// With OpenGL's axes, square pixels and a central principal point.
inline v1::Camera LookingAt(Vec3d from, Vec3d target, int width, int height, double focal, Vec3d up = {0, 0, 1}) {
  const Vec3d back = Normalized(from - target);
  const Vec3d right = Normalized(Cross(up, back));
  v1::Camera camera;
  for (int row = 0; row < 3; ++row) {
    for (const Vec3d column : {right, Cross(back, right), back, from}) camera.add_camera_to_world(column[row]);
  }
  camera.set_width(width);
  camera.set_height(height);
  camera.set_fx(focal);
  camera.set_fy(focal);
  camera.set_cx(width / 2.0);
  camera.set_cy(height / 2.0);
  return camera;
}

// Round the origin at a distance of 4, from a little below it to well above.
inline std::vector<v1::Camera> Dome(int count, int width, int height, double focal) {
  std::vector<v1::Camera> cameras;
  for (int i = 0; i < count; ++i) {
    const double rise = -0.1 + 1.1 * i / count;
    const Vec3d from = {std::cos(2.4 * i) * std::cos(rise), std::sin(2.4 * i) * std::cos(rise), std::sin(rise)};
    cameras.push_back(LookingAt(from * 4, {}, width, height, focal));
  }
  return cameras;
}

template <typename T>
std::vector<double> Numbers(kernels::Vector<T> v) {
  return {v.x, v.y, v.z};
}

inline Vec3d VectorOf(const google::protobuf::RepeatedField<double>& numbers) {
  return {numbers[0], numbers[1], numbers[2]};
}

inline auto IsNear(Vec3d v, double tolerance) { return testing::Pointwise(testing::DoubleNear(tolerance), Numbers(v)); }

}  // namespace inr
