#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

#include "server/tensors/device.h"

namespace inr {

// Opens "cpu", "cuda", "cuda:N", or with "auto" the first GPU if there is one, and checks its kernels. A GPU that was
// asked for by name and cannot be used is FAILED_PRECONDITION with the reason. `pool` must outlive the device.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(std::string_view name, ComputePool& pool);

}  // namespace inr
