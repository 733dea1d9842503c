// Between pixels and directions, with OpenCV's models of a lens.
#pragma once

#include <cmath>

#include "server/kernels/rays/vector.h"

namespace inr::kernels {

struct Point2 {
  float u;
  float v;
};

struct Camera {
  Matrix<float> to_world;  // From OpenCV's axes: x right, y down, looking along z.
  Vec3d position;          // In double, since a caller's origin may be far away.
  int width;
  int height;
  float fx;
  float fy;
  float cx;
  float cy;
  bool fisheye;
  bool distorted;
  float radial[6];
  float tangential[2];

  // An ideal point is (x / z, y / z), or for a fisheye the same direction with the angle from the axis as its length.
  INR_ANYWHERE Point2 Distort(Point2 ideal) const {
    const auto [u, v] = ideal;
    const float* k = radial;
    const float r2 = u * u + v * v;
    const float gain = fisheye
                           ? 1 + r2 * (k[0] + r2 * (k[1] + r2 * (k[2] + r2 * k[3])))
                           : (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[2]))) / (1 + r2 * (k[3] + r2 * (k[4] + r2 * k[5])));
    return {u * gain + 2 * tangential[0] * u * v + tangential[1] * (r2 + 2 * u * u),
            v * gain + 2 * tangential[1] * u * v + tangential[0] * (r2 + 2 * v * v)};
  }

  // Newton's method. Where the lens folds back on itself it stops at the fold.
  INR_ANYWHERE Point2 Undistort(Point2 seen) const {
    constexpr float kNudge = 1e-3F;
    Point2 ideal = seen;
    for (int i = 0; i < 16; ++i) {
      const Point2 at = Distort(ideal);
      const Point2 error = {at.u - seen.u, at.v - seen.v};
      if (error.u * error.u + error.v * error.v < 1e-12F) break;
      const Point2 right = Distort({ideal.u + kNudge, ideal.v});
      const Point2 down = Distort({ideal.u, ideal.v + kNudge});
      const float determinant = (right.u - at.u) * (down.v - at.v) - (down.u - at.u) * (right.v - at.v);
      if (!(determinant > 1e-3F * kNudge * kNudge)) break;
      ideal.u -= kNudge * ((down.v - at.v) * error.u - (down.u - at.u) * error.v) / determinant;
      ideal.v -= kNudge * ((right.u - at.u) * error.v - (right.v - at.v) * error.u) / determinant;
    }
    return ideal;
  }

  // The unit direction through a place in the picture, in the camera's own axes.
  INR_ANYWHERE Vec3 Through(float x, float y) const {
    Point2 ideal = {(x - cx) / fx, (y - cy) / fy};
    if (distorted) ideal = Undistort(ideal);
    if (!fisheye) return Normalized(Vec3{ideal.u, ideal.v, 1});
    const float angle = std::sqrt(ideal.u * ideal.u + ideal.v * ideal.v);
    const float across = angle > 0 ? std::sin(angle) / angle : 1;
    return {ideal.u * across, ideal.v * across, std::cos(angle)};
  }

  // The place in the picture of a point in the camera's own axes, which must be in front of a perspective lens. Far
  // outside the picture a distorted lens may fold the point back into it.
  INR_ANYWHERE Point2 Project(Vec3 point) const {
    const float across = std::sqrt(point.x * point.x + point.y * point.y);
    const float gain = fisheye && across > 0 ? std::atan2(across, point.z) / across : 1 / point.z;
    Point2 seen = {point.x * gain, point.y * gain};
    if (distorted) seen = Distort(seen);
    return {seen.u * fx + cx, seen.v * fy + cy};
  }
};

}  // namespace inr::kernels
