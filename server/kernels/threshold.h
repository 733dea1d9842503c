// Finds the weight that at most a given number of values exceed, where a value weighs its magnitude times its array's
// importance.
#pragma once

#include <cstdint>

namespace inr::kernels {

struct WeightedArray {
  const float* values;
  int64_t count;
  float importance;
};

struct Selection {
  // How many of the values that are read may exceed the threshold.
  int64_t rank = 0;
  // Every `stride`th value of each array is read. With 0 none is, and the threshold is 0.
  int64_t stride = 0;
};

}  // namespace inr::kernels
