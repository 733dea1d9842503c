// The fused Composite operation: front-to-back blending along rays with any number of samples each.
#pragma once

#include <cstdint>

namespace inr::kernels {

struct RayBatch {
  int64_t rays;
  int channels;
  const int64_t* first;  // rays + 1: where each ray's samples begin.
  const float* depth;    // Per sample: density times length.
  const float* values;   // samples x channels.
};

}  // namespace inr::kernels
