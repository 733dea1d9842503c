#pragma once

#include <cstdint>

#include "server/base/compute_pool.h"

namespace inr {

// Which implementation of an operation runs.
enum class Form : uint8_t {
  kFused,  // Our kernels: float32, differentiable once.
  kPlain,  // ATen: any precision, differentiable twice. The reference that the kernels are tested against.
};

struct Backend {
  Form form;
  Compute compute;
};

}  // namespace inr
