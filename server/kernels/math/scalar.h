// The formulas on single numbers. These are the threads of a GPU under nvcc, and ordinary functions otherwise.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "server/kernels/activation.h"
#include "server/kernels/adam.h"
#include "server/kernels/grid.h"
#include "server/kernels/sampling.h"

#ifdef __CUDACC__
#define INR_SCALAR __device__ __forceinline__
#else
#define INR_SCALAR inline
#endif

namespace inr::kernels::scalar {

using V = float;
using U = uint32_t;
using D = double;

#ifdef __CUDACC__
// The hardware's sine is accurate to 2^-21 only from -pi to pi. Two pi is split so that subtracting turns is exact.
INR_SCALAR V WithinOneTurn(V x) {
  const float turns = fmaf(x, 0.159154943F, 0x1.8p23F) - 0x1.8p23F;  // Rounds, without the slow unit that rint takes.
  return fmaf(turns, 1.74845553e-7F, fmaf(turns, -6.28318548F, x));
}
INR_SCALAR V Sin(V x) { return __sinf(WithinOneTurn(x)); }
INR_SCALAR V Cos(V x) { return __cosf(WithinOneTurn(x)); }
#else
INR_SCALAR V Sin(V x) { return std::sin(x); }
INR_SCALAR V Cos(V x) { return std::cos(x); }
#endif

INR_SCALAR V Splat(double value) { return static_cast<float>(value); }
INR_SCALAR V Exp(V x) { return std::exp(x); }
INR_SCALAR V Abs(V x) { return std::fabs(x); }
INR_SCALAR V Held(V x) { return x; }
INR_SCALAR V Max(V x, V y) { return std::fmax(x, y); }
INR_SCALAR V Sqrt(V x) { return std::sqrt(x); }
INR_SCALAR V Floor(V x) { return std::floor(x); }
INR_SCALAR V CopySign(V magnitude, V sign) { return std::copysign(magnitude, sign); }
INR_SCALAR V WherePositive(V condition, V value) { return condition <= 0 ? 0 : value; }
// NaN becomes `low`.
INR_SCALAR V Clamp(V x, float low, float high) { return std::fmin(std::fmax(x, low), high); }

INR_SCALAR U MulLow(U x, uint32_t factor) { return x * factor; }
INR_SCALAR U AddLow(U x, uint32_t term) { return x + term; }
INR_SCALAR U XorWith(U x, uint32_t bits) { return x ^ bits; }
template <int kBits>
INR_SCALAR U ShiftDown(U x) {
  return x >> kBits;
}

INR_SCALAR D SplatReal(double value) { return value; }
INR_SCALAR D ToReal(U x) { return x; }
INR_SCALAR D Floor(D x) { return std::floor(x); }
INR_SCALAR D AtMost(D x, double limit) { return std::fmin(x, limit); }

#define INR_INLINE INR_SCALAR
#include "server/kernels/math/activations-inl.h"
#include "server/kernels/math/adam-inl.h"
#include "server/kernels/math/hash-inl.h"
#include "server/kernels/math/interpolation-inl.h"
#include "server/kernels/math/sampling-inl.h"
#include "server/kernels/math/threshold-inl.h"
#undef INR_INLINE

// The runs' starting places are drawn again once each has been through its pixels.
INR_SCALAR PixelDraw DrawOf(const PixelBatch& batch, int64_t step) {
  const auto pixels = static_cast<uint32_t>(batch.width * batch.height);
  const auto size = static_cast<uint32_t>(batch.size);
  const uint32_t steps_per_epoch = (pixels + size - 1) / size;
  const auto index = static_cast<uint32_t>(step);
  const U seed = Scramble(Scramble(static_cast<U>(batch.seed)) + static_cast<U>(batch.seed >> 32));
  // Steps in a row draw pixels that are far apart, or a dense network would chase one neighbourhood after another. A
  // stride near the golden section that shares no factor with the epoch still comes to every place.
  const auto shares_a_factor = [](uint32_t a, uint32_t b) {
    while (b != 0) {
      const uint32_t rest = a % b;
      a = b;
      b = rest;
    }
    return a > 1;
  };
  auto stride = static_cast<uint32_t>((382 * uint64_t{steps_per_epoch} + 500) / 1000);
  while (shares_a_factor(steps_per_epoch, stride)) ++stride;
  const uint64_t place = uint64_t{index % steps_per_epoch} * stride % steps_per_epoch;
  return {static_cast<double>(pixels) / size, Scramble(seed + index / steps_per_epoch),
          static_cast<uint32_t>((place << 32) / steps_per_epoch)};
}

}  // namespace inr::kernels::scalar
