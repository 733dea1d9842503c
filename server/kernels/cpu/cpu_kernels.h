#pragma once

#include <cstdint>
#include <span>

#include "server/base/compute_pool.h"
#include "server/kernels/kernels.h"

namespace inr::kernels {

// The operations on the compute pool. No sum's order depends on the number of threads.
class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(Compute compute) : compute_(compute) {}

  bool Supports(const Chain& /*chain*/) const override { return true; }
  void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const override;
  void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                     float* input_gradient) const override;
  void ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         float* loss) const override;
  void Run(const RayWork& work) const override;
  void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates,
                    float* targets) const override;
  void SelectThreshold(std::span<const WeightedArray> arrays, const Selection* selection,
                       float* threshold) const override;
  void Adam(std::span<const AdamUpdate> updates, const float* threshold) const override;

 private:
  Compute compute_;
};

// These run on the calling thread.
void SamplePixelsHere(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets);
float SelectThresholdHere(std::span<const WeightedArray> arrays, Selection selection);
void AdamHere(const AdamUpdate& update, float threshold);

}  // namespace inr::kernels
