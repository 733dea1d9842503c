#pragma once

#include <cstdint>

namespace inr::kernels {

// x * gain + bias, clamped.
struct Rescaling {
  float gain = 1;
  float bias = 0;
  float lowest;
  float highest;
};

// `to` may be `from`. Returns whether everything in `from` was finite.
bool Rescale(const Rescaling& rescaling, const float* from, int64_t count, float* to);

}  // namespace inr::kernels
