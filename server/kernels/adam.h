#pragma once

#include <cstdint>

namespace inr::kernels {

// One step of Adam (Kingma and Ba 2015), followed by what pruning needs while the value is in a register.
struct AdamStep {
  float rate;
  float beta1;
  float beta2;
  float epsilon;
  int64_t step;  // From 1.

  // Each value then moves this far towards zero, but not past it.
  float shrinkage = 0;
  // A value then smaller than this becomes zero.
  float threshold = 0;
  // Whether a value that was zero stays so.
  bool keep_zeros = false;
};

// Updates `count` values and their moments on the calling thread, and clears their gradients.
void Adam(const AdamStep& step, int64_t count, float* value, float* gradient, float* mean, float* mean_square);

}  // namespace inr::kernels
