#include "server/meshing/cube_cases.h"

#include <algorithm>
#include <bit>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/log/absl_check.h"

namespace inr {
namespace {

CubeEdge Between(unsigned a, unsigned b) {
  return {static_cast<uint8_t>(a & b), static_cast<uint8_t>(std::countr_zero(a ^ b))};
}

bool ShareFace(CubeEdge a, CubeEdge b) { return (7 & ~(a.corner ^ b.corner) & ~(1 << a.axis) & ~(1 << b.axis)) != 0; }

// Where the surface meets the faces, as a map from each crossed edge to the next. On a face, each line cuts off a run
// of outside corners, so the cube on its other side draws the same lines backwards.
std::map<CubeEdge, CubeEdge> Outline(unsigned inside) {
  std::map<CubeEdge, CubeEdge> next;
  for (unsigned axis = 0; axis < 3; ++axis) {
    for (const unsigned side : {0U, 1U << axis}) {
      const unsigned u = 1U << (axis + (side == 0 ? 2 : 1)) % 3;
      const unsigned v = 7 ^ u ^ (1U << axis);
      const unsigned corners[] = {side, side | u, side | u | v, side | v};  // Counter-clockwise from outside the cube.
      const auto is_inside = [&](int i) { return (inside >> corners[i % 4] & 1) != 0; };
      const auto edge_after = [&](int i) { return Between(corners[i % 4], corners[(i + 1) % 4]); };
      for (int leave = 0; leave < 4; ++leave) {
        if (!is_inside(leave) || is_inside(leave + 1)) continue;
        int enter = leave + 1;
        while (!is_inside(enter + 1)) ++enter;
        next[edge_after(enter)] = edge_after(leave);
      }
    }
  }
  return next;
}

// A fan none of whose diagonals lies in a face, where the next cube might have the same one.
void Fill(std::vector<CubeEdge> loop, CubeTriangles& triangles) {
  const auto shares_face = [&](CubeEdge other) { return ShareFace(loop[0], other); };
  for (size_t turns = 0; std::any_of(loop.begin() + 2, loop.end() - 1, shares_face); ++turns) {
    ABSL_CHECK_LT(turns, loop.size());
    std::ranges::rotate(loop, loop.begin() + 1);
  }
  for (size_t i = 2; i < loop.size(); ++i) triangles.push_back({loop[0], loop[i - 1], loop[i]});
}

std::array<CubeTriangles, 256> MakeCases() {
  std::array<CubeTriangles, 256> cases;
  for (unsigned inside = 0; inside < cases.size(); ++inside) {
    for (std::map<CubeEdge, CubeEdge> next = Outline(inside); !next.empty();) {
      std::vector<CubeEdge> loop;
      for (auto step = next.extract(next.begin()); step; step = next.extract(step.mapped())) loop.push_back(step.key());
      Fill(loop, cases[inside]);
    }
  }
  return cases;
}

}  // namespace

const std::array<CubeTriangles, 256>& CubeCases() {
  static const absl::NoDestructor kCases(MakeCases());
  return *kCases;
}

}  // namespace inr
