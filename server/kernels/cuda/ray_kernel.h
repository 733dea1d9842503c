#pragma once

#include <cstdint>

#include "server/kernels/cuda/warp_tile.h"
#include "server/kernels/rays/work.h"

namespace inr::kernels::INR_GPU {

// A thread per ray, sample or brick.
template <typename Operation>
struct RayKernel {
  static constexpr int kMaxThreads = 128;
  Operation operation;
  int32_t count;

  INR_DEVICE void operator()() const {
    if (ThreadInGrid() < count) operation(static_cast<int32_t>(ThreadInGrid()));
  }
};

}  // namespace inr::kernels::INR_GPU
