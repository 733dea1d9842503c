// The Chain operation on tensors: an optional encoding, then affine layers with activations.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ATen/core/Tensor.h"

#include "server/encodings/encoding.h"
#include "server/kernels/chain.h"
#include "server/tensors/backend.h"

namespace inr {

using kernels::Wiring;

// y = activation(weight source + bias + addend) * gate. The tensors may be computed from others.
struct Layer {
  at::Tensor weight;  // outputs x inputs, or the diagonal alone.
  at::Tensor bias;    // outputs, or undefined.
  kernels::Activation activation;
  std::optional<Wiring> wiring;  // Unset: it reads the layer before it, and nothing else.

  Wiring WiringAt(int index) const { return wiring.value_or(Wiring{index - 1}); }
};

// Every layer but the last is read by a later one.
struct Chain {
  std::optional<GridTables> grid;
  std::vector<Layer> layers;

  // Returns the layer's index, which later layers are wired to.
  int Add(Layer layer, std::optional<Wiring> wiring = std::nullopt) {
    layers.push_back(std::move(layer));
    layers.back().wiring = wiring;
    return last();
  }
  // The last layer's index, or Wiring::kInput.
  int last() const { return static_cast<int>(layers.size()) - 1; }
  int64_t outputs() const { return grid && layers.empty() ? grid->layout.outputs() : layers.back().weight.size(0); }
};

// From N x inputs to N x outputs, under autograd. The fused form gives no gradient for the positions that enter a grid.
at::Tensor RunChain(const Chain& chain, const at::Tensor& input, const Backend& backend);

// A Chain as the kernels take it, together with the tensors that it points into.
class KernelChain {
 public:
  KernelChain(const Chain& chain, int inputs, Arithmetic arithmetic = Arithmetic::kNative);

  const kernels::Chain& get() const { return chain_; }
  // Every table, weight and bias, contiguous; the missing ones are undefined.
  const std::vector<at::Tensor>& operands() const { return operands_; }
  // The chain with one gradient per operand attached. Undefined ones are not computed.
  kernels::Chain WithGradients(const std::vector<at::Tensor>& gradients) const;

 private:
  kernels::Chain chain_;
  std::vector<at::Tensor> operands_;
};

// A Chain made ready for many calls outside autograd, in either form. Its backward pass runs forward again, and adds to
// the gradients of its parameters. The const calls are thread-safe.
//
// `live` is null, or for a fused chain is as kernels::Chain::live_points.
class PreparedChain {
 public:
  PreparedChain(Chain chain, int inputs, const Backend& backend);

  bool fused() const { return kernel_.has_value(); }

  at::Tensor Forward(const at::Tensor& input, const int32_t* live) const;
  void ForwardInto(const at::Tensor& input, const int32_t* live, const at::Tensor& output) const;
  // Returns the input's gradient if it is asked for, which a grid does not allow.
  at::Tensor Backward(const at::Tensor& input, const at::Tensor& output_gradient, const int32_t* live, bool to_input);
  // The fused chain with its gradients attached.
  kernels::Chain WithGradients();
  // Takes the gradients of computed weights on to the parameters. The graph behind them is kept, for a penalty that
  // shares it.
  void Finish();

 private:
  Chain chain_;
  Backend backend_;
  std::optional<KernelChain> kernel_;
  std::vector<at::Tensor> gradients_;  // One per operand of the kernel.
};

// Backpropagates the squared error of a Chain over a batch that comes in chunks. The fused form is the shortcut: one
// pass per chunk that keeps no activations, and one through whatever computed the weights.
class SquaredError {
 public:
  SquaredError(Chain chain, const Backend& backend) : chain_(std::move(chain)), backend_(backend) {}

  // Adds `weight` * sum((chain(input) - target)^2). A chain that is several times as wide as the target gives that many
  // estimates of it. Their mean error is trained, and the last one's is reported.
  void Add(const at::Tensor& input, const at::Tensor& target, double weight);
  // Completes the gradients, and returns the loss.
  at::Tensor Finish();

 private:
  Chain chain_;
  Backend backend_;
  std::optional<PreparedChain> prepared_;
  at::Tensor loss_;
  int64_t estimates_ = 1;
};

// The same for one chunk.
at::Tensor BackpropagateSquaredError(const Chain& chain, const at::Tensor& input, const at::Tensor& target,
                                     double weight, const Backend& backend);

// The same for any `values` under autograd.
at::Tensor BackpropagateSquaredError(const at::Tensor& values, const at::Tensor& target, double weight);

}  // namespace inr
