#pragma once

#include "server/tensors/device.h"

namespace inr {

// Runs each fused operation beside its plain form on the device. One that disagrees or throws is logged and
// distrusted, so that a wrong kernel makes the service slower but never makes a wrong model.
void CheckKernels(Device& device);

}  // namespace inr
