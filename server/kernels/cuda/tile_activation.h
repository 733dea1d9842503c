#pragma once

#include "server/kernels/activation.h"
#include "server/kernels/cuda/warp_tile.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

// Each output's derivative by its own input and, in a pair, by its neighbour's.
struct Slopes {
  Tile own;
  Tile cross;
  bool paired;
};

// Activates kCount tiles in place, and calls `done` with each one's index and, if they are wanted, its Slopes.
template <bool kSlopes, int kCount, typename Done>
INR_DEVICE void Activate(const Activation& activation, Tile* tiles, const Done& done) {
  scalar::VisitActivation(activation.kind, [&](auto formula) {
    constexpr int kArity = decltype(formula)::kArity;
    INR_UNROLL for (int index = 0; index < kCount; ++index) {
      const Tile z = tiles[index];
      Tile& y = tiles[index];
      Slopes slopes = {.paired = kArity == 2};
      INR_UNROLL for (int e = 0; e < kTileShare; e += kArity) {
        formula.Value(activation, z.v + e, y.v + e);
        INR_UNROLL for (int i = 0; kSlopes && i < kArity; ++i) {
          float row[2] = {i == 0 ? 1.0F : 0.0F, i == 1 ? 1.0F : 0.0F};
          formula.Pullback(activation, z.v + e, y.v + e, row);
          slopes.own.v[e + i] = row[i];
          slopes.cross.v[e + i] = row[1 - i];
        }
      }
      done(index, slopes);
    }
  });
}

}  // namespace inr::kernels::INR_GPU
