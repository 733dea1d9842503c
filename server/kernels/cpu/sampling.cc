#include <algorithm>
#include <cstdint>

#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/cpu/tile.h"
#include "server/kernels/math/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/sampling.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

template <typename Tag, typename Stored>
HWY_INLINE hn::Vec<Tag> ToFloats(Tag tag, Stored stored) {
  if constexpr (hwy::IsFloat<hn::TFromV<Stored>>()) {
    return stored;
  } else {
    return hn::ConvertTo(tag, hn::PromoteTo(hn::RebindToSigned<Tag>(), stored));
  }
}

// The sampling formula works in doubles, and so on half as many lanes.
namespace half {

constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::Rebind<uint32_t, decltype(kDoubles)> kUints;
constexpr hn::Rebind<int32_t, decltype(kDoubles)> kInts;
constexpr hn::Rebind<float, decltype(kDoubles)> kFloats;
using D = hn::Vec<decltype(kDoubles)>;
using U = hn::Vec<decltype(kUints)>;

HWY_INLINE U MulLow(U x, uint32_t factor) { return x * hn::Set(kUints, factor); }
HWY_INLINE U AddLow(U x, uint32_t term) { return x + hn::Set(kUints, term); }
HWY_INLINE U XorWith(U x, uint32_t bits) { return x ^ hn::Set(kUints, bits); }
template <int kBits>
HWY_INLINE U ShiftDown(U x) {
  return hn::ShiftRight<kBits>(x);
}
HWY_INLINE D SplatReal(double value) { return hn::Set(kDoubles, value); }
HWY_INLINE D ToReal(U x) { return hn::PromoteTo(kDoubles, x); }
HWY_INLINE D AtMost(D x, double limit) { return hn::Min(x, SplatReal(limit)); }

#define INR_INLINE HWY_INLINE
#include "server/kernels/math/hash-inl.h"
#include "server/kernels/math/sampling-inl.h"
#undef INR_INLINE

void LocateSamples(const PixelBatch batch, const PixelDraw draw, int64_t first, int count, int32_t* pixels,
                   float* centres) {
  for (int i = 0; i < count; i += kLanes / 2) {
    D pixel, x, y;
    LocateSample(batch, draw, hn::Iota(kUints, first + i), pixel, x, y);
    hn::Store(hn::DemoteTo(kInts, pixel), kInts, pixels + i);
    hn::Store(hn::DemoteTo(kFloats, x), kFloats, centres + i);
    hn::Store(hn::DemoteTo(kFloats, y), kFloats, centres + kTile + i);
  }
}

}  // namespace half

template <typename Element>
void ReadTargets(const PixelBatch& batch, const int32_t* pixels, int count, float* HWY_RESTRICT targets) {
  constexpr hn::FixedTag<float, 4> kPixel;
  constexpr hn::FixedTag<Element, 4> kStored;
  const auto gain = hn::Set(kPixel, batch.gain);
  const auto bias = hn::Set(kPixel, batch.bias);
  const int64_t channels = batch.channels;
  const int64_t size = channels * batch.width * batch.height;
  const auto* values = static_cast<const Element*>(batch.pixels);
  for (int i = 0; i < count; ++i, targets += channels) {
    // Four values at a time wherever they fit: the next pixel overwrites the surplus.
    const int64_t from = pixels[i] * channels;
    if (from + 4 <= size && i + 4 <= count) {
      hn::StoreU(hn::MulAdd(ToFloats(kPixel, hn::LoadU(kStored, values + from)), gain, bias), kPixel, targets);
    } else {
      hn::StoreN(hn::MulAdd(ToFloats(kPixel, hn::LoadN(kStored, values + from, channels)), gain, bias), kPixel, targets,
                 channels);
    }
  }
}

void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets) {
  const PixelDraw draw = scalar::DrawOf(batch, *batch.step);
  const auto read = batch.element_bytes == 1   ? ReadTargets<uint8_t>
                    : batch.element_bytes == 2 ? ReadTargets<uint16_t>
                                               : ReadTargets<float>;
  ForEachTile(0, count, [&](int64_t done, int points) HWY_ATTR {
    HWY_ALIGN int32_t pixels[kTile];
    HWY_ALIGN float centres[2 * kTile];
    half::LocateSamples(batch, draw, first + done, points, pixels, centres);
    StoreTile(centres, points, 2, coordinates + 2 * done, 2);
    read(batch, pixels, points, targets + done * batch.channels);
  });
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(SamplePixels);

void SamplePixelsHere(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets) {
  HWY_DYNAMIC_DISPATCH(SamplePixels)(batch, first, count, coordinates, targets);
}

}  // namespace inr::kernels
#endif
