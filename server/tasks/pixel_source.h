#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"

#include "server/base/signal.h"
#include "server/kernels/sampling.h"
#include "server/tasks/task.h"

namespace inr {

// A picture in a device's memory, from which training samples are drawn there.
class PixelSource {
 public:
  // On the CPU the pixels are shared with `signal`, which must outlive this.
  PixelSource(const Signal& signal, c10::Device memory);

  // Fills N x 2 `position` and N x channels `target`, in the field's units, with the step's samples from `first` on.
  void Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const;

 private:
  at::Tensor pixels_;  // Pixels x channels. 16-bit values are held as signed, for which LibTorch has more operators.
  kernels::PixelBatch batch_;
};

}  // namespace inr
