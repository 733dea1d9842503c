#pragma once

#include <vector>

#include "ATen/core/Tensor.h"

#include "server/tensors/backend.h"

namespace inr {

// Takes a tiny scene through every operation of kernels/rays, and returns the gradients and answers.
std::vector<at::Tensor> TryRayOperations(const Backend& backend);

}  // namespace inr
