#include "server/scenes/space.h"

#include <algorithm>

namespace inr {
namespace {

using kernels::Vec3d;

// A frustum's depth, against its width. Neighbouring cameras tell depths apart far less finely than directions.
constexpr float kFrustumDepth = 0.4F;

void SetFrustum(const google::protobuf::RepeatedField<double>& matrix, kernels::Space& space) {
  const Vec3d rows[] = {VectorAt(matrix, 0), VectorAt(matrix, 4), VectorAt(matrix, 8)};
  // The apex, by Cramer's rule.
  space.origin = (Cross(rows[1], rows[2]) * matrix[3] + Cross(rows[2], rows[0]) * matrix[7] +
                  Cross(rows[0], rows[1]) * matrix[11]) *
                 (-1 / Dot(rows[0], Cross(rows[1], rows[2])));
  space.unit = 1 / Length(rows[2]);
  for (int i = 0; i < 3; ++i) space.to_local.rows[i] = (rows[i] * space.unit).As<float>();
  const double widest = std::min(Length(rows[0]), Length(rows[1]));
  space.sides = Vec3d{widest / Length(rows[0]), widest / Length(rows[1]), kFrustumDepth}.As<float>();
}

}  // namespace

kernels::Space SpaceOf(const v1::SceneLayout& layout) {
  using enum kernels::Space::Kind;
  kernels::Space space{};
  if (layout.space() == v1::SceneLayout::FORWARD_FACING) {
    space.kind = kForwardFacing;
    SetFrustum(layout.world_to_frustum(), space);
  } else {
    const bool bounded = layout.space() == v1::SceneLayout::BOUNDED;
    const Vec3d extent = (VectorAt(layout.upper()) - VectorAt(layout.lower())) * (bounded ? 1 : 0.5);
    space.kind = bounded ? kBounded : kUnbounded;
    space.origin = bounded ? VectorAt(layout.lower()) : VectorAt(layout.lower()) + extent;
    space.unit = std::max({extent.x, extent.y, extent.z});
    space.sides = (extent * (1 / space.unit)).As<float>();
    space.to_local = {{{1 / space.sides.x, 0, 0}, {0, 1 / space.sides.y, 0}, {0, 0, 1 / space.sides.z}}};
  }
  space.near = static_cast<float>(layout.near() / space.unit);
  return space;
}

}  // namespace inr
