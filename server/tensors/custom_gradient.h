#pragma once

#include <functional>
#include <vector>

#include "ATen/core/Tensor.h"

namespace inr {

// Given the contiguous gradient of an operation's output, returns one gradient per input; undefined stands for zero.
using Pullback = std::function<std::vector<at::Tensor>(const at::Tensor& output_gradient)>;

// Makes a fused kernel one node of LibTorch's autograd: `output`, which the kernel computed from `inputs`, is
// returned with `pullback` as its backward function. `inputs` may hold undefined tensors.
at::Tensor WithGradient(const at::Tensor& output, const std::vector<at::Tensor>& inputs, Pullback pullback);

}  // namespace inr
