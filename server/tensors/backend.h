#pragma once

#include <cstdint>

#include "c10/core/Device.h"

#include "server/tensors/device.h"

namespace inr {

// Which implementation of an operation runs.
enum class Form : uint8_t {
  kFused,  // Our kernels, where the device trusts them: float32 tensors, differentiable once.
  kPlain,  // ATen: any precision, differentiable twice. The reference that the kernels are tested against.
};

// The precision of a Chain's matrix products.
enum class Arithmetic : uint8_t {
  kNative,  // Float32 on a CPU, and 16 bits on a GPU.
  kSingle,  // Float32, which a GPU has only in the plain form.
  kHalf,    // 16 bits on a GPU, and for wide layers on a CPU that has bfloat16.
};

// How and where operations run. Cheap to copy.
struct Backend {
  Form form;
  const Device* device;
  Device::Priority priority;
  Arithmetic arithmetic = Arithmetic::kNative;

  bool fuses(Device::Operation operation) const { return form == Form::kFused && device->trusts(operation); }
  const kernels::Kernels& kernels() const { return device->kernels(priority); }
  Compute compute() const { return {&device->pool(), priority}; }
  // Where tensors belong.
  c10::Device memory() const {
    return device->cuda_index() < 0 ? c10::Device(c10::kCPU) : c10::Device(c10::kCUDA, device->cuda_index());
  }
};

}  // namespace inr
