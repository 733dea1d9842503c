#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>

namespace inr {

// The product of sizes, or the largest int64_t if it overflows or one is negative, so that comparing the result with
// a limit is always safe.
template <typename Sizes = std::initializer_list<int64_t>>
constexpr int64_t SaturatingProduct(const Sizes& sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(product, size, &product)) return std::numeric_limits<int64_t>::max();
  }
  return product;
}

constexpr int64_t CeilDiv(int64_t numerator, int64_t denominator) {
  return (numerator + denominator - 1) / denominator;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) { return CeilDiv(value, multiple) * multiple; }

}  // namespace inr
