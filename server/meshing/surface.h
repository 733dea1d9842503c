// The surface where a scalar field changes sign, a layer of cells at a time. Free of LibTorch.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "server/kernels/rays/vector.h"

namespace inr {

// The field is sampled at the centres of cells that fill a box.
struct SurfaceLattice {
  static constexpr int kMaxResolution = 4096;

  kernels::Vec3d lower;
  kernels::Vec3d upper;
  int resolution;  // Cells along the longest side.
  // The most that the field is asked at once. The mesh does not depend on it.
  int64_t points_per_call = int64_t{1} << 18;
};

// From N x 3 points to N values, which are negative inside. NaN is outside.
using ScalarField = absl::FunctionRef<absl::Status(std::span<const float> points, std::span<float> values)>;

using Triangle = std::array<uint32_t, 3>;

// The next vertices and triangles of a mesh. A triangle may use vertices of the patches before and after its own.
struct SurfacePatch {
  std::span<const kernels::Vec3> positions;
  std::span<const kernels::Vec3> normals;  // Outward unit vectors.
  std::span<const Triangle> triangles;
};

// Gives a closed manifold, capped where it meets the box and counter-clockwise from outside, with no two vertices alike
// and no triangle without area. Every cell is sampled, so nothing as thick as a cell is lost. Memory grows with the
// square of the resolution. INVALID_ARGUMENT names `bounds` or `resolution`. The first error of a callback is returned;
// `take` must refuse a mesh before it has 2^31 vertices.
absl::Status ExtractSurface(const SurfaceLattice& lattice, ScalarField field,
                            absl::FunctionRef<absl::Status(const SurfacePatch&)> take);

}  // namespace inr
