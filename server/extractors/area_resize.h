#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"

namespace inr {

// Gives `axis` `size` samples, each the mean of the old ones that it overlaps, as PyTorch's "area" mode does.
at::Tensor AreaResize(const at::Tensor& values, int axis, int64_t size);

}  // namespace inr
