#include "server/networks/chain.h"

#include <algorithm>
#include <stdexcept>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/linear.h"
#include "torch/csrc/autograd/autograd.h"

#include "server/tensors/custom_gradient.h"
#include "server/tensors/formulas.h"
#include "server/tensors/parameters.h"

namespace inr {
namespace {

float* Pointer(const at::Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

bool NeedsGradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

at::Tensor ActivatePlain(const kernels::Activation& activation, const at::Tensor& z) {
  at::Tensor result;
  formulas::VisitActivation(activation.kind, [&]<typename Formula>(Formula) {
    if constexpr (Formula::kArity == 1) {
      Formula::Value(activation, &z, &result);
    } else {
      std::vector<at::Tensor> y(Formula::kArity);
      Formula::Value(activation, z.chunk(Formula::kArity, 1).data(), y.data());
      result = at::cat(y, 1);
    }
  });
  return result;
}

at::Tensor RunPlain(const Chain& chain, const at::Tensor& input) {
  const at::Tensor encoded = chain.grid ? EncodePlain(*chain.grid, input) : input;
  std::vector<at::Tensor> outputs;
  for (const Layer& layer : chain.layers) {
    const Wiring wiring = layer.WiringAt(static_cast<int>(outputs.size()));
    const at::Tensor& x = wiring.source == Wiring::kInput ? encoded : outputs.at(wiring.source);
    at::Tensor z = layer.weight.dim() == 2 ? at::linear(x, layer.weight, layer.bias)
                   : layer.bias.defined()  ? layer.bias.addcmul(x, layer.weight)
                                           : x * layer.weight;
    if (wiring.addend != Wiring::kNone) z = z + outputs.at(wiring.addend);
    const at::Tensor y = ActivatePlain(layer.activation, z);
    outputs.push_back(wiring.gate == Wiring::kNone ? y : y * outputs.at(wiring.gate));
  }
  return outputs.empty() ? encoded : outputs.back();
}

void CheckInput(const at::Tensor& input, const Backend& backend) {
  TORCH_CHECK(input.dim() == 2 && input.device() == backend.memory(), "a chain takes N x inputs on its own device");
}

// The chain for the backend's kernels, unless it is to run in the plain form.
std::optional<KernelChain> Fuse(const Chain& chain, int inputs, const Backend& backend) {
  if (!backend.fuses(Device::Operation::kChain)) return std::nullopt;
  if (backend.arithmetic == Arithmetic::kSingle && backend.device->is_gpu()) return std::nullopt;
  KernelChain kernel(chain, inputs, backend.arithmetic);
  for (const at::Tensor& operand : kernel.operands()) {
    TORCH_CHECK(!operand.defined() || operand.device() == backend.memory(),
                "a chain's tensors are on different devices");
  }
  return backend.kernels().Supports(kernel.get()) ? std::optional(std::move(kernel)) : std::nullopt;
}

at::Tensor RunFused(const KernelChain& kernel, const at::Tensor& points, const Backend& backend) {
  TORCH_CHECK(!kernel.get().grid || !points.requires_grad(), "derivatives of a grid need the plain form");
  const at::Tensor input = points.contiguous();
  const int64_t count = input.size(0);
  const at::Tensor output = at::empty({count, kernel.get().outputs()}, input.options());
  backend.kernels().ChainForward(kernel.get(), Pointer(input), count, Pointer(output));

  std::vector<at::Tensor> inputs = kernel.operands();
  inputs.push_back(input);
  return WithGradient(output, inputs, [=](const at::Tensor& output_gradient) {
    std::vector<at::Tensor> gradients(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (NeedsGradient(inputs[i])) gradients[i] = input.new_zeros(inputs[i].sizes());
    }
    backend.kernels().ChainBackward(kernel.WithGradients(gradients), Pointer(input), count, Pointer(output_gradient),
                                    Pointer(gradients.back()));
    return gradients;
  });
}

}  // namespace

KernelChain::KernelChain(const Chain& chain, int inputs, Arithmetic arithmetic)
    : chain_{.inputs = inputs, .bfloat16 = arithmetic == Arithmetic::kHalf} {
  const auto keep = [&](const at::Tensor& tensor) {
    return Pointer(operands_.emplace_back(tensor.defined() ? tensor.contiguous() : tensor));
  };
  if (chain.grid) {
    kernels::Grid& grid = chain_.grid.emplace(chain.grid->layout);
    TORCH_CHECK(grid.dimensions == inputs && inputs <= kernels::kMaxGridDimensions, "the grid does not take ", inputs,
                " inputs");
    for (size_t i = 0; i < grid.levels.size(); ++i) {
      kernels::GridLevel& level = grid.levels[i];
      TORCH_CHECK(chain.grid->tables[i].sizes().equals({level.entries, level.features}), "a table has the wrong shape");
      level.table = keep(chain.grid->tables[i]);
    }
  }
  for (const Layer& layer : chain.layers) {
    const auto index = static_cast<int>(chain_.layers.size());
    const Wiring wiring = layer.WiringAt(index);
    const int width = wiring.source == Wiring::kInput ? chain_.encoded() : chain_.layers.at(wiring.source).outputs;
    const int outputs = layer.weight.size(0);
    const auto matches = [&](int other) {
      return other == Wiring::kNone || chain_.layers.at(other).outputs == outputs;
    };
    TORCH_CHECK(layer.weight.size(-1) == width && (!layer.bias.defined() || layer.bias.numel() == outputs) &&
                    matches(wiring.addend) && matches(wiring.gate),
                "layer ", index, " has the wrong shape");
    chain_.layers.push_back({.inputs = width,
                             .outputs = outputs,
                             .activation = layer.activation,
                             .wiring = wiring,
                             .weight = keep(layer.weight),
                             .bias = keep(layer.bias),
                             .diagonal = layer.weight.dim() == 1});
  }
  for (int index = 0; index < chain.last(); ++index) {
    const auto reads = [&](const kernels::Layer& layer) { return layer.wiring.reads(index); };
    TORCH_CHECK(std::ranges::any_of(chain_.layers, reads), "nothing reads layer ", index);
  }
}

kernels::Chain KernelChain::WithGradients(const std::vector<at::Tensor>& gradients) const {
  kernels::Chain chain = chain_;
  auto next = gradients.begin();
  if (chain.grid) {
    for (kernels::GridLevel& level : chain.grid->levels) level.gradient = Pointer(*next++);
  }
  for (kernels::Layer& layer : chain.layers) {
    layer.weight_gradient = Pointer(*next++);
    layer.bias_gradient = Pointer(*next++);
  }
  return chain;
}

at::Tensor RunChain(const Chain& chain, const at::Tensor& input, const Backend& backend) {
  CheckInput(input, backend);
  const std::optional<KernelChain> kernel = Fuse(chain, input.size(1), backend);
  return kernel ? RunFused(*kernel, input, backend) : RunPlain(chain, input);
}

PreparedChain::PreparedChain(Chain chain, int inputs, const Backend& backend)
    : chain_(std::move(chain)), backend_(backend), kernel_(Fuse(chain_, inputs, backend)) {}

at::Tensor PreparedChain::Forward(const at::Tensor& input, const int32_t* live) const {
  const at::Tensor output = input.new_empty({input.size(0), chain_.outputs()});
  ForwardInto(input, live, output);
  return output;
}

void PreparedChain::ForwardInto(const at::Tensor& input, const int32_t* live, const at::Tensor& output) const {
  CheckInput(input, backend_);
  if (!kernel_) {
    const at::NoGradGuard no_gradients;
    output.copy_(RunPlain(chain_, input));
    return;
  }
  kernels::Chain chain = kernel_->get();
  chain.live_points = live;
  backend_.kernels().ChainForward(chain, Pointer(input.contiguous()), input.size(0), Pointer(output));
}

kernels::Chain PreparedChain::WithGradients() {
  if (!kernel_) throw std::logic_error("the chain is not fused");
  const std::vector<at::Tensor>& operands = kernel_->operands();
  // The kernel adds straight to a parameter's gradient. That of a computed tensor goes on through autograd.
  for (const at::Tensor& operand : std::span(operands).subspan(gradients_.size()))
    gradients_.push_back(!NeedsGradient(operand) ? at::Tensor()
                         : operand.is_leaf()     ? GradientOf(operand)
                                                 : operand.detach().new_zeros(operand.sizes()));
  return kernel_->WithGradients(gradients_);
}

at::Tensor PreparedChain::Backward(const at::Tensor& input, const at::Tensor& output_gradient, const int32_t* live,
                                   bool to_input) {
  CheckInput(input, backend_);
  if (!kernel_) {
    const at::Tensor leaf = input.detach().set_requires_grad(to_input);
    if (const at::Tensor output = RunPlain(chain_, leaf); output.requires_grad())
      output.backward(output_gradient, /*retain_graph=*/true);
    return leaf.grad();
  }
  kernels::Chain chain = WithGradients();
  chain.live_points = live;
  const at::Tensor input_gradient = to_input ? input.new_empty(input.sizes()) : at::Tensor();
  backend_.kernels().ChainBackward(chain, Pointer(input.contiguous()), input.size(0), Pointer(output_gradient),
                                   Pointer(input_gradient));
  return input_gradient;
}

void PreparedChain::Finish() {
  std::vector<at::Tensor> computed, gradients;
  for (size_t i = 0; kernel_ && i < gradients_.size(); ++i) {
    if (!gradients_[i].defined() || kernel_->operands()[i].is_leaf()) continue;
    computed.push_back(kernel_->operands()[i]);
    gradients.push_back(std::move(gradients_[i]));
  }
  gradients_.clear();
  if (!computed.empty()) torch::autograd::backward(computed, gradients, /*retain_graph=*/true);
}

at::Tensor BackpropagateSquaredError(const at::Tensor& values, const at::Tensor& target, double weight) {
  const at::Tensor loss = (values - target).square().sum() * weight;
  loss.backward({}, /*retain_graph=*/true);
  return loss.detach();
}

void SquaredError::Add(const at::Tensor& input, const at::Tensor& target, double weight) {
  estimates_ = chain_.outputs() / target.size(1);
  TORCH_CHECK(target.size(0) == input.size(0) && estimates_ * target.size(1) == chain_.outputs(),
              "the target has the wrong shape");
  const at::Tensor targets = estimates_ == 1 ? target.contiguous() : target.repeat({1, estimates_});
  const int64_t unreported = chain_.outputs() - target.size(1);
  CheckInput(input, backend_);
  if (!prepared_) {
    loss_ = input.new_zeros({});
    prepared_.emplace(chain_, input.size(1), backend_);
  }
  if (!prepared_->fused()) {
    const at::Tensor values = RunPlain(chain_, input);
    BackpropagateSquaredError(values, targets, weight / estimates_);
    loss_.add_((values.detach().slice(1, unreported) - target).square().sum(), weight / estimates_);
    return;
  }
  kernels::Chain chain = prepared_->WithGradients();
  chain.unreported = unreported;
  backend_.kernels().ChainSquaredError(chain, Pointer(input.contiguous()), input.size(0), Pointer(targets),
                                       weight / estimates_, Pointer(loss_));
}

at::Tensor SquaredError::Finish() {
  if (prepared_) prepared_->Finish();
  return estimates_ == 1 ? loss_ : loss_ * estimates_;
}

at::Tensor BackpropagateSquaredError(const Chain& chain, const at::Tensor& input, const at::Tensor& target,
                                     double weight, const Backend& backend) {
  SquaredError error(chain, backend);
  error.Add(input, target, weight);
  return error.Finish();
}

}  // namespace inr
