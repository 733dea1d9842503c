// Highway's binding of the formulas in math/, and register transposes. Compiled once per instruction set.
#if defined(INR_KERNELS_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INR_KERNELS_CPU_SIMD_INL_H
#undef INR_KERNELS_CPU_SIMD_INL_H
#else
#define INR_KERNELS_CPU_SIMD_INL_H
#endif

#include <cstdint>

#include "hwy/highway.h"

#include "server/kernels/adam.h"
#include "server/kernels/grid.h"

#define INR_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint32_t> kUints;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
using V = hn::Vec<hn::ScalableTag<float>>;
using U = hn::Vec<hn::ScalableTag<uint32_t>>;

HWY_INLINE V Load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Store(V value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE V Splat(double value) { return hn::Set(kFloats, static_cast<float>(value)); }
// A NaN condition passes the value on, so that a diverged fit shows in its loss.
HWY_INLINE V WherePositive(V condition, V value) { return hn::IfThenZeroElse(condition <= Splat(0), value); }
// NaN becomes `low`, so that the result is always safe to index with.
HWY_INLINE V Clamp(V x, double low, double high) {
  return hn::IfThenElse(x >= Splat(low), hn::Min(x, Splat(high)), Splat(low));
}
HWY_INLINE U MulLow(U x, uint32_t factor) { return x * hn::Set(kUints, factor); }
template <int kBits>
HWY_INLINE U ShiftDown(U x) {
  return hn::ShiftRight<kBits>(x);
}

// Rounds both to bfloat16, and returns them in the low and the high half of each lane.
HWY_INLINE V PackPair(V low, V high) {
  const auto rounded = [](V x) HWY_ATTR { return hn::BitCast(kUints, x) + hn::Set(kUints, 0x8000); };
  return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftRight<16>(rounded(low)), rounded(high), hn::Set(kUints, 0xffff0000)));
}

#define INR_INLINE HWY_INLINE
#include "server/kernels/math/adam-inl.h"
#include "server/kernels/math/hash-inl.h"
#include "server/kernels/math/interpolation-inl.h"
#undef INR_INLINE

// Takes kLanes records of kWidth floats, packed in kWidth vectors, and leaves field i of every record in v[i].
// kWidth is a power of two.
template <int kWidth>
HWY_INLINE void Deinterleave(V (&v)[kWidth]) {
  INR_UNROLL for (int stage = 1; stage < kWidth; stage *= 2) {
    V next[kWidth];
    INR_UNROLL for (int i = 0; i < kWidth / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, v[2 * i + 1], v[2 * i]);
      next[kWidth / 2 + i] = hn::ConcatOdd(kFloats, v[2 * i + 1], v[2 * i]);
    }
    INR_UNROLL for (int i = 0; i < kWidth; ++i) v[i] = next[i];
  }
}

// The inverse of Deinterleave.
template <int kWidth>
HWY_INLINE void Interleave(V (&v)[kWidth]) {
  INR_UNROLL for (int stage = 1; stage < kWidth; stage *= 2) {
    V next[kWidth];
    INR_UNROLL for (int i = 0; i < kWidth / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(kFloats, v[i], v[kWidth / 2 + i]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(kFloats, v[i], v[kWidth / 2 + i]);
    }
    INR_UNROLL for (int i = 0; i < kWidth; ++i) v[i] = next[i];
  }
}

}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
