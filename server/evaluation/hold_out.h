#pragma once

#include <cstdint>
#include <vector>

#include "server/base/array.h"

namespace inr {

// The pixels, numbered in row order, that a fit never sees.
class HoldOut {
 public:
  // None.
  HoldOut() = default;
  // floor(`share` * `pixels`) of them, but at least one if `share` is above 0, uniformly at random. Throws
  // std::invalid_argument if that leaves none to train on.
  HoldOut(int64_t pixels, double share, uint64_t seed);

  int64_t count() const { return count_; }
  bool contains(int64_t pixel) const { return count_ > 0 && held_[pixel]; }

  // At most `most` of them, evenly spread.
  std::vector<int64_t> Subset(int64_t most) const;

  // A copy of a height x width x channels picture, in which each held-out pixel is the mean of the nearest seen ones.
  Array Fill(const Array& picture) const;

 private:
  std::vector<bool> held_;
  int64_t count_ = 0;
};

}  // namespace inr
