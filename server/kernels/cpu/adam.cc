#include "server/kernels/adam.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/adam.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

void Adam(const AdamStep& settings, int64_t count, float* HWY_RESTRICT value, float* HWY_RESTRICT gradient,
          float* HWY_RESTRICT mean, float* HWY_RESTRICT mean_square) {
  const AdamStep step = settings;
  const double root_correction = std::sqrt(1 - std::pow(step.beta2, step.step));
  const V rate = Splat(step.rate * root_correction / (1 - std::pow(step.beta1, step.step)));
  const V epsilon = Splat(step.epsilon * root_correction);
  // Moments that get no gradient would decay into denormal numbers, which are slow.
  const V tiny = Splat(1e-34);

  const auto update = [&](int64_t at, auto load, auto store) HWY_ATTR {
    const V g = load(gradient + at);
    const V before = load(value + at);
    const V m = Splat(step.beta1) * load(mean + at) + Splat(1 - step.beta1) * g;
    const V v = Splat(step.beta2) * load(mean_square + at) + (Splat(1 - step.beta2) * g * g + tiny);
    const V moved = before - rate * m / (hn::Sqrt(v) + epsilon);
    const V magnitude = hn::Abs(moved) - Splat(step.shrinkage);
    auto zero = magnitude <= Splat(step.threshold);
    if (step.keep_zeros) zero = hn::Or(zero, before == Splat(0));
    store(hn::IfThenZeroElse(zero, hn::CopySignToAbs(magnitude, moved)), value + at);
    store(hn::IfThenZeroElse(hn::Abs(m) < tiny, m), mean + at);
    store(v, mean_square + at);
    store(Splat(0), gradient + at);
  };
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

void Adam(const AdamStep& step, int64_t count, float* value, float* gradient, float* mean, float* mean_square) {
  HWY_DYNAMIC_DISPATCH(Adam)(step, count, value, gradient, mean, mean_square);
}

}  // namespace inr::kernels
#endif
