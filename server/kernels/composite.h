// The fused Composite operation: front-to-back blending along rays with any number of samples each.
#pragma once

#include <cstdint>

#include "server/base/compute_pool.h"

namespace inr::kernels {

struct RayBatch {
  int64_t rays;
  int channels;
  const int64_t* first;  // rays + 1: where each ray's samples begin.
  const float* depth;    // Per sample: density times length.
  const float* values;   // samples x channels.
};

// Writes rays x channels.
void CompositeForward(const RayBatch& batch, float* blended, Compute compute);

// Writes the gradients of `depth` and `values`.
void CompositeBackward(const RayBatch& batch, const float* blended_gradient, float* depth_gradient,
                       float* values_gradient, Compute compute);

}  // namespace inr::kernels
