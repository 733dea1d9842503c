#include "server/tensors/uploaded.h"

#include <algorithm>

#include "ATen/ops/empty.h"

namespace inr {

at::Tensor EmptyBytes(size_t size, c10::Device memory) {
  return at::empty({static_cast<int64_t>(size)}, at::TensorOptions(memory).dtype(at::kByte));
}

void QueueUpload(std::span<const std::byte> bytes, const at::Tensor& tensor) {
  // Only a copy from pinned memory is asynchronous. LibTorch reuses such memory once the copy has happened.
  const at::Tensor staged =
      tensor.is_cpu() ? tensor : at::empty(tensor.sizes(), at::TensorOptions(at::kByte).pinned_memory(true));
  std::ranges::copy(bytes, static_cast<std::byte*>(staged.data_ptr()));
  if (!tensor.is_cpu()) tensor.copy_(staged, /*non_blocking=*/true);
}

}  // namespace inr
