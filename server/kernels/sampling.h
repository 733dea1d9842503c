#pragma once

#include <cstdint>

#include "server/base/array.h"

namespace inr::kernels {

// One step's draw from a picture. The pixels, in row order, are cut into `size` runs of equal length, and each run
// gives one. A run's choice advances by a pixel each step, so all are seen equally often. The draw is a function of
// the seed, the step and the sample's index alone, and it is in row order, which keeps grid lookups in cache.
struct PixelBatch {
  const Array* pixels;  // Height x width x channels.
  int64_t size;
  uint64_t seed;
  int64_t step;
  // A target is the stored value times `gain`, plus `bias`.
  float gain;
  float bias;
};

// Writes the samples [first, first + count): count x 2 pixel centres and count x channels targets.
void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets);

}  // namespace inr::kernels
