// Derivatives by autograd of N x channels `values`, each row of which follows from the same row of N x d `position`.
#pragma once

#include "ATen/core/Tensor.h"

namespace inr {

// N x channels x d.
at::Tensor Gradient(const at::Tensor& values, const at::Tensor& position);

// N x channels. `values` must be twice differentiable.
at::Tensor Laplacian(const at::Tensor& values, const at::Tensor& position);

}  // namespace inr
