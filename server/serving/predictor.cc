#include "server/serving/predictor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/from_blob.h"

#include "server/base/checked_size.h"
#include "server/networks/domain.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();
// Otherwise the error of a good fit would leave opaque and clear areas speckled with 254 and 1.
constexpr float kAlphaSnap = 1.5F / 255;

}  // namespace

Predictor::Predictor(const Field& field, const v1::Domain& domain, const Backend& backend)
    : field_(field), backend_(backend), dimensions_(domain.size_size()), channels_(domain.channels()) {
  const at::NoGradGuard no_gradients;
  if (!backend.device->is_gpu() && backend.fuses(Device::Operation::kChain)) {
    if (const std::optional<Chain> chain = field.AsChain(std::nullopt, backend)) chain_.emplace(*chain, dimensions_);
  }
  const ValueScale scale(domain);
  const bool is_float = domain.element_type() == v1::ELEMENT_TYPE_FLOAT32;
  knee_ = domain.knee();
  snaps_alpha_ = domain.has_alpha() && domain.element_type() == v1::ELEMENT_TYPE_UINT8;
  to_units_ = {.gain = static_cast<float>(scale.range),
               .bias = static_cast<float>(scale.centre),
               .lowest = is_float ? -kLargest : 0,
               .highest = is_float ? kLargest : 1};
}

void Predictor::ForEachPiece(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> piece) const {
  const bool is_gpu = backend_.device->is_gpu();
  const int64_t size = is_gpu ? 1 << 18 : chain_ ? kernels::PointsPerTask(chain_->get()) : 1024;
  const auto run = [&](int64_t index) { piece(index * size, std::min(size, count - index * size)); };
  if (!is_gpu) return compute().ParallelFor(CeilDiv(count, size), run);
  // Only this thread has entered the device.
  for (int64_t index = 0; index * size < count; ++index) run(index);
}

void Predictor::Predict(const float* points, int64_t count, float* values) const {
  if (chain_) {
    kernels::ChainForwardHere(chain_->get(), points, count, values);
  } else {
    UseLibTorchOnThisThread();
    const at::NoGradGuard no_gradients;
    const at::Tensor position = at::from_blob(const_cast<float*>(points), {count, dimensions_}).to(backend_.memory());
    at::from_blob(values, {count, channels_}).copy_(field_.Evaluate({position}, backend_).at(Field::kValues));
  }
  kernels::Rescale(to_units_, values, count * channels_, values);
  if (knee_ > 0) {
    for (float& value : std::span(values, count * channels_))
      value = std::clamp<double>(knee_ * std::sinh(double{value}), -kLargest, kLargest);
  }
  if (snaps_alpha_) {
    for (int64_t i = channels_ - 1; i < count * channels_; i += channels_) {
      values[i] = values[i] < kAlphaSnap ? 0 : values[i] > 1 - kAlphaSnap ? 1 : values[i];
    }
  }
}

}  // namespace inr
