#pragma once

#include <cstdint>

namespace inr::kernels {

// One step's draw from a picture. The pixels, in row order, are cut into `size` runs of equal length, and each run
// gives one. A run's choice jumps on each step, so that all are seen equally often. The draw is a function of
// the seed, the step and the sample's index alone, and it is in row order, which keeps grid lookups in cache.
struct PixelBatch {
  const void* pixels;  // Height x width x channels.
  int element_bytes;   // 1 or 2 for unsigned integers, 4 for floats.
  int width;
  int height;
  int channels;

  int64_t size;
  uint64_t seed;
  const int64_t* step;
  // A target is the stored value times `gain`, plus `bias`.
  float gain;
  float bias;
};

// What the samples of one step have in common.
struct PixelDraw {
  double run;  // Pixels per sample.
  uint32_t key;
  uint32_t advance;  // In 2^-32 of a run.
};

}  // namespace inr::kernels
