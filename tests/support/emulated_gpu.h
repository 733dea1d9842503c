#pragma once

#include <memory>
#include <string>

#include "server/tensors/device.h"

namespace inr {

// Runs the GPU's kernels and launches on the host, a thread at a time, with tensors in the host's memory. It follows
// the PTX manual's description of the warp instructions. It shows nothing of streams, graphs, races or speed.
class EmulatedGpu : public Device {
 public:
  explicit EmulatedGpu(ComputePool& pool, int shared_bytes = 99 << 10);

  std::string name() const override { return "an emulated GPU"; }
  bool is_gpu() const override { return true; }
  const kernels::Kernels& kernels(Priority /*priority*/) const override { return *kernels_; }

 private:
  std::unique_ptr<kernels::Kernels> kernels_;
};

}  // namespace inr
