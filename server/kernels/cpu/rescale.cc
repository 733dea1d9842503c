#include "server/kernels/rescale.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/rescale.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

bool Rescale(const Rescaling& settings, const float* from, int64_t count, float* to) {
  const Rescaling rescaling = settings;
  V zero_if_finite = Splat(0);
  const auto rescale = [&](V x) HWY_ATTR {
    zero_if_finite += x - x;  // NOLINT(misc-redundant-expression)
    return Clamp(hn::MulAdd(x, Splat(rescaling.gain), Splat(rescaling.bias)), rescaling.lowest, rescaling.highest);
  };
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) Store(rescale(Load(from + at)), to + at);
  hn::StoreN(rescale(hn::LoadN(kFloats, from + at, count - at)), kFloats, to + at, count - at);
  return hn::AllTrue(kFloats, zero_if_finite == Splat(0));
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(Rescale);

bool Rescale(const Rescaling& rescaling, const float* from, int64_t count, float* to) {
  return HWY_DYNAMIC_DISPATCH(Rescale)(rescaling, from, count, to);
}

}  // namespace inr::kernels
#endif
