// From the caller's frame to the unit cube that a field covers. The map is affine to a scene's *local* frame, in which
// rays are traced, and from there the identity, a contraction (Barron et al. 2022) or a perspective (NeRF's NDC).
#pragma once

#include <cstdint>

#include "server/kernels/rays/vector.h"

namespace inr::kernels {

// A point in the unit cube, and how it moves with the distance along its ray.
struct Warped {
  Vec3 position;
  Vec3 velocity;
};

struct Space {
  enum class Kind : uint8_t { kBounded, kUnbounded, kForwardFacing };
  // In the local frame, nothing lies beyond this distance.
  static constexpr float kHorizon = 1000;

  Kind kind;
  // A local position is `to_local` (world position - `origin`) / `unit`. Distances along rays are in that unit.
  Vec3d origin;
  double unit;
  Matrix<float> to_local;
  // The lengths that the cube's sides count as, of which the longest is 1. Density is per such length.
  Vec3 sides;
  float near;
  // Whether a ray's last sample is opaque. The edge of the cube is then a backdrop at infinity.
  bool closed;

  INR_ANYWHERE Vec3 Local(Vec3d world) const { return to_local * ((world - origin) * (1 / unit)).As<float>(); }

  INR_ANYWHERE Warped Warp(Vec3 local, Vec3 direction) const {
    if (kind == Kind::kBounded) return {local, direction};
    if (kind == Kind::kForwardFacing) {
      const float w = 1 / local.z;
      return {
          {local.x * w + 0.5F, local.y * w + 0.5F, 1 - w},
          Vec3{direction.x - local.x * w * direction.z, direction.y - local.y * w * direction.z, w * direction.z} * w};
    }
    const float square = Dot(local, local);
    if (square <= 1) return {local * 0.25F + 0.5F, direction * 0.25F};
    const float w = 1 / std::sqrt(square);
    const float gain = (2 - w) * w;
    const Vec3 velocity = direction * gain + local * (2 * (w - 1) * w * w * w * Dot(local, direction));
    return {local * (0.25F * gain) + 0.5F, velocity * 0.25F};
  }

  // The local position of a point in the cube. At infinity it gives the horizon.
  INR_ANYWHERE Vec3 Unwarp(Vec3 position) const {
    if (kind == Kind::kBounded) return position;
    if (kind == Kind::kForwardFacing)
      return Vec3{position.x - 0.5F, position.y - 0.5F, 1} * (1 / Most(1 - position.z, 1 / kHorizon));
    const Vec3 contracted = (position + -0.5F) * 4.0F;
    const float radius = Length(contracted);
    return radius <= 1 ? contracted : contracted * (1 / (radius * Most(2 - radius, 1 / kHorizon)));
  }

  INR_ANYWHERE float Speed(Vec3 velocity) const { return Length(velocity * sides); }

  // How far a ray may be taken to go on through the cube as it does here. It speeds up only as it comes closer.
  INR_ANYWHERE float StraightAhead(Vec3 local, Vec3 direction) const {
    if (kind == Kind::kUnbounded && Dot(local, direction) < 0)
      return 0.1F * Most(Length(local), 1.0F) / Length(direction);
    return kind == Kind::kForwardFacing && direction.z < 0 ? -0.1F * local.z / direction.z : 1e30F;
  }

  // Narrows [enter, leave] to where a ray is in the scene.
  INR_ANYWHERE void Clip(Vec3 from, Vec3 direction, float& enter, float& leave) const {
    // Keeps where height + distance * rise is not negative.
    const auto above = [&](float height, float rise) {
      if (rise > 0) enter = Most(enter, -height / rise);
      if (rise < 0) leave = Least(leave, -height / rise);
      if (rise == 0 && height < 0) leave = 0;
    };
    if (kind == Kind::kBounded) {
      for (int axis = 0; axis < 3; ++axis) {
        above(from[axis], direction[axis]);
        above(1 - from[axis], -direction[axis]);
      }
      return;
    }
    leave = Least(leave, (kHorizon + Length(from)) / Length(direction));
    if (kind == Kind::kUnbounded) return;
    above(from.z - 1, direction.z);
    for (int axis = 0; axis < 2; ++axis) {
      above(0.5F * from.z + from[axis], 0.5F * direction.z + direction[axis]);
      above(0.5F * from.z - from[axis], 0.5F * direction.z - direction[axis]);
    }
  }
};

}  // namespace inr::kernels
