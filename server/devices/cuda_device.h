#pragma once

#include <memory>

#include "absl/status/statusor.h"

#include "server/tensors/device.h"

namespace inr {

// The GPU with this index, its kernels unchecked. FAILED_PRECONDITION says why there is none.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(int index, ComputePool& pool);

}  // namespace inr
