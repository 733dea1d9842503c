// The structural similarity of Wang et al. (2004), with an 11x11 Gaussian window of deviation 1.5.
#pragma once

#include <cstdint>

#include "server/base/signal.h"

namespace inr {

inline constexpr int kSsimRadius = 5;

// The pixels [left, right) x [top, bottom).
struct PixelBox {
  int64_t left;
  int64_t right;
  int64_t top;
  int64_t bottom;
};

// Writes the similarity of each value in `box`, in row order. `estimate` holds whole rows from `first_row` on, which
// include all that are within kSsimRadius of the box. Both pictures are mirrored at their edges.
void SsimMap(const Signal& truth, double peak, const float* estimate, int64_t first_row, const PixelBox& box,
             float* map);

}  // namespace inr
