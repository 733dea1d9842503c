#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ATen/core/Tensor.h"

namespace inr {

// Copies `bytes` to `tensor` after the work that is queued on its device, without waiting for that work.
void QueueUpload(std::span<const std::byte> bytes, const at::Tensor& tensor);

at::Tensor EmptyBytes(size_t size, c10::Device memory);

// Settings that change from step to step, kept at a fixed address on a device, where a recorded step reads them.
template <typename T>
class Uploaded {
 public:
  Uploaded(size_t count, c10::Device memory) : host_(count), on_device_(EmptyBytes(count * sizeof(T), memory)) {}

  std::span<T> host() { return host_; }
  std::span<const T> host() const { return host_; }
  // Work that is queued from now on sees what host() now holds.
  void Upload() const { QueueUpload(std::as_bytes(host()), on_device_); }
  const T* on_device() const { return static_cast<const T*>(on_device_.const_data_ptr()); }
  // The same as bytes.
  const at::Tensor& tensor() const { return on_device_; }

 private:
  std::vector<T> host_;
  at::Tensor on_device_;
};

}  // namespace inr
