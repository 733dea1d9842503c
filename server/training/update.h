// The optimiser's two operations on tensors, each in a fused and a plain form. kernels/ says what they do.
#pragma once

#include <span>

#include "ATen/core/Tensor.h"

#include "server/kernels/adam.h"
#include "server/kernels/threshold.h"
#include "server/tensors/backend.h"
#include "server/tensors/uploaded.h"

namespace inr {

struct WeightedTensor {
  at::Tensor values;
  float importance;
};

// Writes the one float of `threshold`.
void SelectThreshold(std::span<const WeightedTensor> tensors, const Uploaded<kernels::Selection>& selection,
                     const at::Tensor& threshold, const Backend& backend);

struct AdamTensors {
  at::Tensor value;
  at::Tensor gradient;
  at::Tensor mean;
  at::Tensor mean_square;
  at::Tensor peak;  // Only for AMSGrad.
};

// Takes one of `steps` for each of `tensors`, without autograd.
void ApplyAdam(std::span<const AdamTensors> tensors, const Uploaded<kernels::AdamStep>& steps,
               const at::Tensor& threshold, const Backend& backend);

}  // namespace inr
