#pragma once

#include <cstdint>

namespace inr::kernels {

// One step of Adam (Kingma and Ba 2015), followed by what pruning needs while the value is in a register. As it is
// constructed, it changes nothing.
struct AdamStep {
  // With the bias correction folded in, as at the end of the paper's section 2.
  float rate = 0;
  float epsilon = 1;
  float beta1 = 1;
  float beta2 = 1;

  // Each value then moves this far towards zero, but not past it.
  float shrinkage = 0;
  // If it is pruned, a value becomes zero unless its magnitude times `importance` exceeds the threshold.
  float importance = 1;
  bool pruned = false;
  // Whether that test is of the value before the step, so that a zero stays one.
  bool zeros_fixed = false;
};

struct AdamUpdate {
  const AdamStep* step;
  int64_t count;
  float* value;
  float* gradient;
  float* mean;
  float* mean_square;
  float* peak = nullptr;  // Of the mean square, for AMSGrad.
};

}  // namespace inr::kernels
