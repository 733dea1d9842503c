#pragma once

#include <cstdint>
#include <span>

#include "server/kernels/adam.h"
#include "server/kernels/chain.h"
#include "server/kernels/sampling.h"
#include "server/kernels/threshold.h"

namespace inr::kernels {

struct RayWork;

// The fused operations of one device. Thread-safe.
//
// Every pointer, also inside the arguments, is to that device's memory. On a GPU a call only queues its work, and what
// changes from step to step is behind a pointer, so that a recorded step can be replayed.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // Whether the Chain calls take this one.
  virtual bool Supports(const Chain& chain) const = 0;
  // Maps `count` x inputs to `count` x outputs. A point's result does not depend on the others.
  virtual void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const = 0;
  // Runs forward again and backpropagates `output_gradient`. `input_gradient` may be null, and must be with a grid.
  virtual void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                             float* input_gradient) const = 0;
  // Backpropagates `weight` * sum((output - target)^2), and adds it to `loss`.
  virtual void ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target,
                                 float weight, float* loss) const = 0;

  virtual void Run(const RayWork& work) const = 0;

  // Writes the samples [first, first + count): count x 2 pixel centres and count x channels targets.
  virtual void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates,
                            float* targets) const = 0;

  virtual void SelectThreshold(std::span<const WeightedArray> arrays, const Selection* selection,
                               float* threshold) const = 0;

  // Updates the values and their moments, and clears their gradients.
  virtual void Adam(std::span<const AdamUpdate> updates, const float* threshold) const = 0;
};

}  // namespace inr::kernels
