#include "server/serving/predictor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "c10/core/Event.h"
#include "c10/core/StreamGuard.h"

#include "server/base/checked_size.h"
#include "server/kernels/cpu/tile.h"
#include "server/networks/domain.h"
#include "server/serving/differentiate.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();
// Otherwise the error of a good fit would leave opaque and clear areas speckled with 254 and 1.
constexpr float kAlphaSnap = 1.5F / 255;
// Per point, of a field that is not one Chain.
constexpr int64_t kGuessedActivations = 2048;

c10::Stream CurrentStream(c10::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

// Host memory that a GPU copies to and from by itself, at the bus's full speed.
at::Tensor Pinned(at::IntArrayRef shape) { return at::empty(shape, at::TensorOptions().pinned_memory(true)); }

// Waits for what has been queued so far, and not for what other threads queue meanwhile.
void Await(c10::Device device) {
  c10::Event queued(device.type());
  queued.record(CurrentStream(device));
  queued.synchronize();
}

}  // namespace

Predictor::Predictor(const Field& field, const v1::Domain& domain, const Backend& backend, std::optional<int> level)
    : field_(field), backend_(backend), level_(level), dimensions_(domain.size_size()), channels_(domain.channels()) {
  const at::NoGradGuard no_gradients;
  chain_ = field.AsChain(level, backend);
  if (chain_ && !backend.device->is_gpu() && backend.fuses(Device::Operation::kChain)) {
    kernel_.emplace(*chain_, dimensions_, backend.arithmetic);
    program_.emplace(kernel_->get(), kernels::ChainProgram::Purpose::kForward);
    kernels::Chain exact = kernel_->get();
    exact.bfloat16 = false;
    gradient_program_.emplace(std::move(exact), kernels::ChainProgram::Purpose::kAllGradients);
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

int64_t Predictor::chain_bytes() const {
  if (!chain_) return 0;
  int64_t bytes = 0;
  for (const Layer& layer : chain_->layers) bytes += layer.weight.nbytes();
  if (chain_->grid) {
    for (const at::Tensor& table : chain_->grid->tables) bytes += table.nbytes();
  }
  return bytes;
}

void Predictor::ForEachPiece(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> piece,
                             Derivative derivative) const {
  const bool is_gpu = backend_.device->is_gpu();
  int64_t size = is_gpu ? 1 << 17 : program_ ? program_->points_per_task() : 1024;
  if (derivative == v1::QueryRequest::GRADIENT && gradient_program_) {
    size = RoundUp(size / (1 + channels_), kernels::kTile);
  } else if (derivative != v1::QueryRequest::DERIVATIVE_UNSPECIFIED) {
    // Autograd keeps every activation, several times over.
    int64_t activations = chain_ ? 1 : kGuessedActivations;
    if (chain_) {
      for (const Layer& layer : chain_->layers) activations += layer.weight.size(0);
    }
    size = is_gpu ? std::clamp<int64_t>((1 << 24) / activations, 1, 1 << 16)
                  : std::clamp<int64_t>((1 << 18) / activations, 16, 2048);
  }
  const auto run = [&](int64_t index) { piece(index * size, std::min(size, count - index * size)); };
  if (!is_gpu) return compute().ParallelFor(CeilDiv(count, size), run);
  if (chain_ && derivative == v1::QueryRequest::DERIVATIVE_UNSPECIFIED && count > size) {
    // The host's share of the work is the larger, so its threads borrow the stream that this one has entered.
    const c10::Stream stream = CurrentStream(backend_.memory());
    return compute().ParallelFor(CeilDiv(count, size), [&](int64_t index) {
      const c10::StreamGuard guard(stream);
      run(index);
    });
  }
  for (int64_t index = 0; index * size < count; ++index) run(index);
}

at::Tensor Predictor::Upload(const float* points, int64_t count) const {
  UseLibTorchOnThisThread();
  if (backend_.memory().is_cpu()) return at::from_blob(const_cast<float*>(points), {count, dimensions_});
  const at::Tensor staged = Pinned({count, dimensions_});
  std::copy_n(points, staged.numel(), staged.data_ptr<float>());
  return staged.to(backend_.memory(), at::kFloat, /*non_blocking=*/true);
}

at::Tensor Predictor::Evaluate(const at::Tensor& position, const Backend& backend) const {
  if (chain_) return RunChain(*chain_, position, backend);
  return field_.Evaluate({.position = position, .level = level_}, backend).at(Field::kValues);
}

void Predictor::Differentiate(Derivative derivative, const float* points, int64_t count, float* values) const {
  if (derivative == v1::QueryRequest::GRADIENT && gradient_program_) {
    std::vector<float> outputs(count * channels_);
    gradient_program_->Differentiate(points, count, outputs.data(), values);
    for (const double output : outputs) {
      const double gain =
          to_units_.gain * (knee_ > 0 ? knee_ * std::cosh(output * to_units_.gain + to_units_.bias) : 1);
      for (int axis = 0; axis < dimensions_; ++axis, ++values)
        *values = std::clamp<double>(*values * gain, -kLargest, kLargest);
    }
    return;
  }
  const at::AutoGradMode gradients(true);
  const at::Tensor position = Upload(points, count).requires_grad_();
  at::Tensor value = Evaluate(position, {Form::kPlain, backend_.device, backend_.priority, Arithmetic::kSingle});
  // The signal's units are applied last, and in doubles, so that no size of theirs overflows a pass.
  double gain = to_units_.gain;
  if (knee_ > 0) {
    value = value.mul(gain).add(to_units_.bias).sinh();
    gain = knee_;
  }
  const at::Tensor result =
      derivative == v1::QueryRequest::GRADIENT ? Gradient(value, position) : Laplacian(value, position);
  at::from_blob(values, result.sizes()).copy_(result.to(at::kDouble).mul_(gain).clamp_(-kLargest, kLargest));
}

void Predictor::Predict(const float* points, int64_t count, float* values) const {
  at::Tensor answer;
  if (program_) {
    program_->Forward(points, count, values);
  } else {
    const at::NoGradGuard no_gradients;
    answer = Evaluate(Upload(points, count), backend_).contiguous();
    if (!answer.is_cpu()) {
      answer = Pinned(answer.sizes()).copy_(answer, /*non_blocking=*/true);
      Await(backend_.memory());
    }
  }
  if (!kernels::Rescale(to_units_, answer.defined() ? answer.data_ptr<float>() : values, count * channels_, values))
    throw std::overflow_error("the fit diverged: the field's values are not finite");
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
