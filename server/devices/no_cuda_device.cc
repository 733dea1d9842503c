// What a build without CUDA links in place of cuda_device.cc.
#include "server/devices/cuda_device.h"

namespace inr {

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(int /*index*/, ComputePool& /*pool*/) {
  return absl::FailedPreconditionError("this build has no CUDA support, which `./run --cuda build` adds");
}

}  // namespace inr
