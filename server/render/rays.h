// The March and Composite operations, which turn a field into colours along rays (Mildenhall et al. 2020).
#pragma once

#include "ATen/core/Tensor.h"

#include "server/tensors/backend.h"

namespace inr {

// A ragged batch: S samples along R rays, each ray's in order from its origin. A ray may have none.
struct RaySamples {
  at::Tensor first;     // R + 1 int64: ray r has the samples from first[r] up to first[r + 1].
  at::Tensor ray;       // S int64.
  at::Tensor position;  // S x 3.
  at::Tensor length;    // S: of the interval around each sample.
};

// Cuts each ray's path through the unit cube into equal intervals no longer than `step`, and samples their middles.
// `origins` and the unit `directions` are R x 3.
RaySamples March(const at::Tensor& origins, const at::Tensor& directions, double step);

// Blends S x c `values` by S non-negative `density`s into R x c, under autograd: sample i weighs
// exp(-sum of density * length before it) * (1 - exp(-density * length)). A column of ones gives the opacity.
at::Tensor Composite(const RaySamples& samples, const at::Tensor& density, const at::Tensor& values,
                     const Backend& backend);

}  // namespace inr
