#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "server/kernels/kernels.h"

namespace inr::kernels {

// What the GPU kernels need from whoever owns the device.
struct GpuHost {
  int multiprocessors;
  int shared_bytes;  // The most that a block may ask for.
  // Bounds a grid's features, and what a backward pass saves for the weight gradients. A larger batch takes several
  // passes.
  int64_t pass_bytes = int64_t{512} << 20;
  // The calling thread's cudaStream_t.
  std::function<void*()> stream;
  // Scratch memory, which stays valid for the work that is queued on that stream before it is released.
  std::function<std::shared_ptr<void>(int64_t bytes)> allocate;
};

// For compute capability 8.0 and later. A failed launch throws.
std::unique_ptr<Kernels> MakeCudaKernels(GpuHost host);

}  // namespace inr::kernels
