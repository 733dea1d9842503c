#pragma once

#include <exception>

#include "absl/status/status.h"

#include "server/tensors/device.h"

namespace inr {

// Confines LibTorch to the calling thread, since all parallelism comes from the compute pool.
void UseLibTorchOnThisThread();

// Logs an exception in full, and returns a status that is short enough to send. A std::invalid_argument is the user's
// fault, and passes as it is.
absl::Status StatusFromException(const std::exception& exception);

// The boundary around LibTorch: runs `body`, which returns a Status or StatusOr, and turns an exception into an error.
template <typename Body>
auto Guarded(const Body& body) -> decltype(body()) {
  try {
    UseLibTorchOnThisThread();
    return body();
  } catch (const std::exception& exception) {
    return StatusFromException(exception);
  }
}

// The same for work on a device, which it enters first.
template <typename Body>
auto Guarded(const Device& device, Device::Priority priority, const Body& body) {
  return Guarded([&] {
    try {
      const std::shared_ptr<void> entered = device.Enter(priority);
      return body();
    } catch (const std::exception&) {
      device.ExitIfBroken();
      throw;
    }
  });
}

}  // namespace inr
