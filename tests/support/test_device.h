#pragma once

#include "server/tensors/device.h"

namespace inr {

// The CPU, with two threads.
inline const Device& TestDevice() {
  static ComputePool pool(2);
  static const Device device(pool);
  return device;
}

}  // namespace inr
