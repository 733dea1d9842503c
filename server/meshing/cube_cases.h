// The triangles of marching cubes (Lorensen and Cline 1987), worked out from the cube's faces.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace inr {

// Bit a of a corner's number is its coordinate along axis a.
struct CubeEdge {
  uint8_t corner;  // The lower end.
  uint8_t axis;

  auto operator<=>(const CubeEdge&) const = default;
};

using CubeTriangles = std::vector<std::array<CubeEdge, 3>>;

// Bit c of the index says that corner c is inside. Triangles turn counter-clockwise as seen from outside. Together the
// cubes of a lattice give a closed manifold, in which inside corners across a face's diagonal are joined.
const std::array<CubeTriangles, 256>& CubeCases();

}  // namespace inr
