#include "server/serving/predictor.h"

#include <algorithm>
#include <limits>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/from_blob.h"

#include "server/networks/domain.h"
#include "server/tensors/guarded.h"

namespace inr {

Predictor::Predictor(const Field& field, const v1::Domain& domain, Compute compute)
    : field_(field), compute_(compute), dimensions_(domain.size_size()), channels_(domain.channels()) {
  const at::NoGradGuard no_gradients;
  if (const std::optional<Chain> chain = field.AsChain())
    points_per_task_ = chain_.emplace(*chain, dimensions_).get().points_per_task();
  const ValueScale scale(domain);
  const bool is_float = domain.element_type() == v1::ELEMENT_TYPE_FLOAT32;
  constexpr float kLargest = std::numeric_limits<float>::max();
  to_units_ = {.gain = static_cast<float>(scale.range),
               .bias = static_cast<float>(scale.centre),
               .lowest = is_float ? -kLargest : 0,
               .highest = is_float ? kLargest : 1};
}

void Predictor::Predict(const float* points, int64_t count, float* values) const {
  if (chain_) {
    kernels::ChainForward(chain_->get(), points, count, values);
  } else {
    UseLibTorchOnThisThread();
    const at::NoGradGuard no_gradients;
    const at::Tensor position = at::from_blob(const_cast<float*>(points), {count, dimensions_});
    at::from_blob(values, {count, channels_})
        .copy_(field_.Evaluate({position}, {Form::kFused, compute_}).at(Field::kValues));
  }
  kernels::Rescale(to_units_, values, count * channels_, values);
}

}  // namespace inr
