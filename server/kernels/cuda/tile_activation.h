#pragma once

#include "server/kernels/activation.h"
#include "server/kernels/cuda/warp_tile.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

struct Activated {
  Tile value;
  // Each output's derivative by its own input and, in a pair, by its neighbour's.
  Tile own_slope;
  Tile cross_slope;
};

template <bool kSlopes>
INR_DEVICE Activated Activate(const Activation& activation, const Tile& z) {
  Activated y = {};
  scalar::VisitActivation(activation.kind, [&](auto formula) {
    constexpr int kArity = decltype(formula)::kArity;
    INR_UNROLL for (int e = 0; e < kTileShare; e += kArity) {
      formula.Value(activation, z.v + e, y.value.v + e);
      INR_UNROLL for (int i = 0; kSlopes && i < kArity; ++i) {
        float row[2] = {i == 0 ? 1.0F : 0.0F, i == 1 ? 1.0F : 0.0F};
        formula.Pullback(activation, z.v + e, y.value.v + e, row);
        y.own_slope.v[e + i] = row[i];
        y.cross_slope.v[e + i] = row[1 - i];
      }
    }
  });
  return y;
}

}  // namespace inr::kernels::INR_GPU
