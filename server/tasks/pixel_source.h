#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"

#include "server/base/signal.h"
#include "server/evaluation/hold_out.h"
#include "server/kernels/sampling.h"
#include "server/tasks/task.h"

namespace inr {

// A picture in a device's memory, from which training samples are drawn there.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  // Fills N x 2 `position` and N x channels `target`, in the field's units, with the step's samples from `first` on.
  virtual void Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const = 0;
};

// Draws the pixels that are not held out, all equally often.
class PixelSource final : public SampleSource {
 public:
  // On the CPU the pixels are shared with `signal`, which must outlive this.
  PixelSource(const Signal& signal, c10::Device memory, const HoldOut& hold_out = {});

  void Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const override;

 private:
  at::Tensor pixels_;   // Pixels x channels. 16-bit values are held as signed, for which LibTorch has more operators.
  at::Tensor centres_;  // Pixels x 2, if some were left out.
  kernels::PixelBatch batch_;
};

// Draws uniformly random positions, with bilinear targets. The outermost pixels extend to the edge.
class ContinuousSource final : public SampleSource {
 public:
  ContinuousSource(const Signal& signal, c10::Device memory);

  void Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const override;

 private:
  void SamplePiece(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const;

  at::Tensor picture_;  // 1 x channels x height x width.
};

// A picture in the field's units, on the host: channels x height x width.
at::Tensor InFieldUnits(const Signal& signal);

}  // namespace inr
