#include "server/serving/differentiate.h"

#include <vector>

#include "ATen/ops/stack.h"
#include "ATen/ops/zeros_like.h"
#include "torch/csrc/autograd/autograd.h"

namespace inr {
namespace {

// The N x d gradient of one column. The rows are independent, so that is the gradient of its sum.
at::Tensor GradientOfColumn(const at::Tensor& values, int64_t column, const at::Tensor& position, bool differentiable) {
  at::Tensor gradient;
  if (values.requires_grad()) {
    gradient = torch::autograd::grad({values.select(1, column).sum()}, {position}, {}, /*retain_graph=*/true,
                                     /*create_graph=*/differentiable, /*allow_unused=*/true)[0];
  }
  return gradient.defined() ? gradient : at::zeros_like(position);
}

}  // namespace

at::Tensor Gradient(const at::Tensor& values, const at::Tensor& position) {
  std::vector<at::Tensor> channels(values.size(1));
  for (int64_t c = 0; c < values.size(1); ++c) {
    channels[c] = GradientOfColumn(values, c, position, /*differentiable=*/false);
  }
  return at::stack(channels, 1);
}

at::Tensor Laplacian(const at::Tensor& values, const at::Tensor& position) {
  const at::Tensor laplacian = at::zeros_like(values);
  for (int64_t c = 0; c < values.size(1); ++c) {
    const at::Tensor gradient = GradientOfColumn(values, c, position, /*differentiable=*/true);
    for (int64_t axis = 0; axis < position.size(1); ++axis) {
      laplacian.select(1, c).add_(GradientOfColumn(gradient, axis, position, /*differentiable=*/false).select(1, axis));
    }
  }
  return laplacian;
}

}  // namespace inr
