// ATen's binding of the formulas in kernels/math.
#pragma once

#include <cstdint>

#include "ATen/TensorOperators.h"
#include "ATen/core/Tensor.h"

#include "server/kernels/activation.h"
#include "server/kernels/adam.h"
#include "server/kernels/grid.h"
#include "server/kernels/sampling.h"

namespace inr::formulas {

using V = at::Tensor;
using U = at::Tensor;  // int64, holding 32 bits.
using D = at::Tensor;  // float64.

inline constexpr int64_t kLow32Bits = 0xffffffff;

inline double Splat(double value) { return value; }
inline V Sin(const V& x) { return x.sin(); }
inline V Cos(const V& x) { return x.cos(); }
inline V Exp(const V& x) { return x.exp(); }
inline V Abs(const V& x) { return x.abs(); }
inline V Held(const V& x) { return x.detach(); }
inline V Max(const V& x, const V& y) { return x.maximum(y); }
inline V Sqrt(const V& x) { return x.sqrt(); }
inline V CopySign(const V& magnitude, const V& sign) { return magnitude.copysign(sign); }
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

inline U AddLow(const U& x, uint32_t term) { return (x + int64_t{term}) & kLow32Bits; }
inline U XorWith(const U& x, uint32_t bits) { return x ^ int64_t{bits}; }

inline double SplatReal(double value) { return value; }
inline D ToReal(const U& x) { return x.to(at::kDouble); }
inline D AtMost(const D& x, double limit) { return x.clamp_max(limit); }

#define INR_INLINE inline
#include "server/kernels/math/activations-inl.h"
#include "server/kernels/math/adam-inl.h"
#include "server/kernels/math/hash-inl.h"
#include "server/kernels/math/interpolation-inl.h"
#include "server/kernels/math/sampling-inl.h"
#undef INR_INLINE

}  // namespace inr::formulas
