#include "server/tensors/custom_gradient.h"

#include <memory>
#include <utility>

#include "torch/csrc/autograd/function.h"
#include "torch/csrc/autograd/functions/utils.h"

namespace inr {
namespace {

class KernelBackward final : public torch::autograd::Node {
 public:
  explicit KernelBackward(Pullback pullback) : pullback_(std::move(pullback)) {}

  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    TORCH_CHECK(!at::GradMode::is_enabled(), "a fused operation has no second derivative; use the plain form");
    if (!gradients[0].defined()) return torch::autograd::variable_list(num_outputs());
    return pullback_(gradients[0].contiguous());
  }

 private:
  Pullback pullback_;
};

}  // namespace

at::Tensor WithGradient(const at::Tensor& output, const std::vector<at::Tensor>& inputs, Pullback pullback) {
  if (torch::autograd::compute_requires_grad(inputs)) {
    auto node = std::make_shared<KernelBackward>(std::move(pullback));
    node->set_next_edges(torch::autograd::collect_next_edges(inputs));
    torch::autograd::set_history(output, node);
  }
  return output;
}

}  // namespace inr
