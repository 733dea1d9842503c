#include "server/networks/chain.h"

#include "ATen/ops/cat.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/linear.h"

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
    std::vector<at::Tensor> y(Formula::kArity);
    Formula::Value(activation, z.chunk(Formula::kArity, 1).data(), y.data());
    result = at::cat(y, 1);
  });
  return result;
}

at::Tensor RunPlain(const Chain& chain, const at::Tensor& input) {
  at::Tensor x = chain.grid ? EncodePlain(*chain.grid, input) : input;
  for (const Layer& layer : chain.layers) {
    x = ActivatePlain(layer.activation, at::linear(x, layer.weight, layer.bias));
    if (layer.gate.defined()) x = x * layer.gate;
  }
  return x;
}

// The chain for the backend's kernels, unless it is to run in the plain form.
std::optional<KernelChain> Fuse(const Chain& chain, const at::Tensor& input, const Backend& backend) {
  if (!backend.fuses(Device::Operation::kChain)) return std::nullopt;
  TORCH_CHECK(input.dim() == 2 && input.device() == backend.memory(), "a chain takes N x inputs on its own device");
  for (const Layer& layer : chain.layers) {
    TORCH_CHECK(!layer.gate.defined() || layer.gate.size(0) == input.size(0), "a gate needs a row per point");
  }
  KernelChain kernel(chain, input.size(1));
  for (const at::Tensor& operand : kernel.operands()) {
    TORCH_CHECK(!operand.defined() || operand.device() == input.device(), "a chain's tensors are on different devices");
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

KernelChain::KernelChain(const Chain& chain, int inputs) : chain_{.inputs = inputs} {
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
    const int width = chain_.outputs();
    const int outputs = layer.weight.size(0);
    TORCH_CHECK(layer.weight.sizes().equals({outputs, width}) &&
                    (!layer.bias.defined() || layer.bias.numel() == outputs) &&
                    (!layer.gate.defined() || layer.gate.size(1) == outputs),
                "layer ", chain_.layers.size(), " has the wrong shape");
    chain_.layers.push_back({.inputs = width,
                             .outputs = outputs,
                             .activation = layer.activation,
                             .weight = keep(layer.weight),
                             .bias = keep(layer.bias),
                             .gate = keep(layer.gate)});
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
    layer.gate_gradient = Pointer(*next++);
  }
  return chain;
}

at::Tensor RunChain(const Chain& chain, const at::Tensor& input, const Backend& backend) {
  const std::optional<KernelChain> kernel = Fuse(chain, input, backend);
  return kernel ? RunFused(*kernel, input, backend) : RunPlain(chain, input);
}

at::Tensor BackpropagateSquaredError(const at::Tensor& values, const at::Tensor& target, double weight) {
  const at::Tensor loss = (values - target).square().sum() * weight;
  loss.backward();
  return loss.detach();
}

at::Tensor BackpropagateSquaredError(const Chain& chain, const at::Tensor& input, const at::Tensor& target,
                                     double weight, const Backend& backend) {
  const std::optional<KernelChain> fused = Fuse(chain, input, backend);
  if (!fused) return BackpropagateSquaredError(RunPlain(chain, input), target, weight);
  const KernelChain& kernel = *fused;
  TORCH_CHECK(target.sizes().equals({input.size(0), kernel.get().outputs()}), "the target has the wrong shape");

  // The kernel adds straight to a parameter's gradient. That of a computed tensor goes on through autograd.
  const std::vector<at::Tensor>& operands = kernel.operands();
  std::vector<at::Tensor> gradients(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!NeedsGradient(operands[i])) continue;
    gradients[i] = operands[i].is_leaf() ? GradientOf(operands[i]) : input.new_zeros(operands[i].sizes());
  }
  at::Tensor loss = input.new_zeros({});
  backend.kernels().ChainSquaredError(kernel.WithGradients(gradients), Pointer(input.contiguous()), input.size(0),
                                      Pointer(target.contiguous()), weight, Pointer(loss));
  at::Tensor surrogate;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!NeedsGradient(operands[i]) || operands[i].is_leaf()) continue;
    const at::Tensor term = (operands[i] * gradients[i]).sum();
    surrogate = surrogate.defined() ? surrogate + term : term;
  }
  if (surrogate.defined()) surrogate.backward();
  return loss;
}

}  // namespace inr
