#include "server/kernels/cpu/cpu_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/adam.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

void Adam(const AdamUpdate& arrays, float threshold) {
  const AdamStep step = *arrays.step;
  const auto update = [step, threshold, arrays](int64_t at, auto load, auto store) HWY_ATTR {
    V value = load(arrays.value + at);
    V mean = load(arrays.mean + at);
    V mean_square = load(arrays.mean_square + at);
    V peak = arrays.peak == nullptr ? Splat(0) : load(arrays.peak + at);
    AdamFormula(step, threshold, load(arrays.gradient + at), value, mean, mean_square, peak);
    if (arrays.peak != nullptr) store(peak, arrays.peak + at);
    store(value, arrays.value + at);
    store(mean, arrays.mean + at);
    store(mean_square, arrays.mean_square + at);
    store(Splat(0), arrays.gradient + at);
  };
  const int64_t count = arrays.count;
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    update(at, [](const float* from) HWY_ATTR { return Load(from); }, [](V v, float* to) HWY_ATTR { Store(v, to); });
  }
  const size_t rest = count - at;
  update(
      at, [&](const float* from) HWY_ATTR { return hn::LoadN(kFloats, from, rest); },
      [&](V v, float* to) HWY_ATTR { hn::StoreN(v, kFloats, to, rest); });
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(Adam);

void AdamHere(const AdamUpdate& update, float threshold) { HWY_DYNAMIC_DISPATCH(Adam)(update, threshold); }

}  // namespace inr::kernels
#endif
