// ATen's binding of the formulas in kernels/math.
#pragma once

#include <cstdint>

#include "ATen/TensorOperators.h"
#include "ATen/core/Tensor.h"

#include "server/kernels/activation.h"
#include "server/kernels/grid.h"

#define INR_INLINE inline

namespace inr::formulas {

using V = at::Tensor;
using U = at::Tensor;  // int64, holding 32 bits.

inline constexpr int64_t kLow32Bits = 0xffffffff;

inline double Splat(double value) { return value; }
inline V Sin(const V& x) { return x.sin(); }
inline V Cos(const V& x) { return x.cos(); }
inline V Exp(const V& x) { return x.exp(); }
inline V Floor(const V& x) { return x.floor(); }
inline V Clamp(const V& x, double low, double high) { return x.clamp(low, high); }
inline V WherePositive(const V& condition, const V& value) { return value.masked_fill(condition <= 0, 0); }
// In two halves, so that no product overflows 63 bits.
inline U MulLow(const U& x, uint32_t factor) {
  return (x * int64_t{factor & 0xffff} + ((x * int64_t{factor >> 16}) & 0xffff) * 0x10000) & kLow32Bits;
}
template <int kBits>
U ShiftDown(const U& x) {
  return x.bitwise_right_shift(kBits);
}

#include "server/kernels/math/activations-inl.h"
#include "server/kernels/math/hash-inl.h"
#include "server/kernels/math/interpolation-inl.h"

}  // namespace inr::formulas
