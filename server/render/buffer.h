// Arrays of structs in a device's memory, and running the operations of kernels/rays on them.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "ATen/core/Tensor.h"
#include "ATen/ops/cumsum.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"

#include "server/kernels/rays/work.h"
#include "server/tensors/backend.h"
#include "server/tensors/uploaded.h"

namespace inr {

// The memory of a contiguous tensor of any type, or null if it is undefined.
template <typename T = float>
T* DataOf(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

// Copies share the elements.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  // Leaves the elements uninitialised.
  Buffer(int64_t count, const Backend& backend) : bytes_(EmptyBytes(count * sizeof(T), backend.memory())) {}
  Buffer(std::span<const T> elements, const Backend& backend) : Buffer(std::ssize(elements), backend) {
    QueueUpload(std::as_bytes(elements), bytes_);
  }

  T* get() const { return DataOf<T>(bytes_); }
  int32_t size() const { return bytes_.defined() ? static_cast<int32_t>(bytes_.nbytes() / sizeof(T)) : 0; }
  const at::Tensor& bytes() const { return bytes_; }

 private:
  at::Tensor bytes_;
};

// Uninitialised.
inline at::Tensor Floats(at::IntArrayRef shape, const Backend& backend) { return at::empty(shape, backend.memory()); }
inline at::Tensor Integers(at::IntArrayRef shape, const Backend& backend) {
  return at::empty(shape, at::device(backend.memory()).dtype(at::kInt));
}

// Copies a contiguous tensor's bytes to the host.
template <typename T>
void Download(const at::Tensor& tensor, std::span<T> to) {
  TORCH_CHECK(tensor.nbytes() == to.size_bytes(), "a download has the wrong size");
  at::from_blob(to.data(), tensor.sizes(), tensor.scalar_type()).copy_(tensor);
}

template <typename Operation>
void Launch(Operation operation, int64_t count, const Backend& backend) {
  backend.kernels().Run({std::move(operation), static_cast<int32_t>(count)});
}

// A count per item, which an operation writes, and where each item's share of them begins.
class Counts {
 public:
  Counts(int64_t items, const Backend& backend) : after_zero_(Integers({items + 1}, backend).zero_()) {}

  int32_t* get() const { return DataOf<int32_t>(after_zero_) + 1; }
  void Clear() const { after_zero_.zero_(); }
  // One more than the items: the last is the total.
  at::Tensor Offsets() const { return at::cumsum(after_zero_, 0, at::kInt); }

 private:
  at::Tensor after_zero_;
};

}  // namespace inr
