#include "server/kernels/sampling.h"

#include <algorithm>
#include <cmath>

#include "server/kernels/cpu/tile.h"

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

void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets) {
  const int64_t height = batch.pixels->shape()[0];
  const int64_t width = batch.pixels->shape()[1];
  const int channels = batch.pixels->shape()[2];
  const double run = static_cast<double>(height * width) / batch.size;
  // The runs' starting places are drawn again once each has been through its pixels.
  const auto steps_per_epoch = static_cast<int64_t>(std::ceil(run));
  const auto uint = [](uint64_t value) HWY_ATTR { return hn::Set(kUints, static_cast<uint32_t>(value)); };
  const U key =
      Scramble(Scramble(Scramble(uint(batch.seed)) + uint(batch.seed >> 32)) + uint(batch.step / steps_per_epoch));
  const U advance = uint((static_cast<uint64_t>(batch.step % steps_per_epoch) << 32) / steps_per_epoch);

  constexpr hn::ScalableTag<double> kDoubles;
  constexpr hn::Rebind<uint32_t, decltype(kDoubles)> kHalfUints;
  constexpr hn::Rebind<int32_t, decltype(kDoubles)> kHalfInts;
  constexpr hn::Rebind<float, decltype(kDoubles)> kHalfFloats;
  const auto real = [&](double value) HWY_ATTR { return hn::Set(kDoubles, value); };
  for (int64_t done = 0; done < count; done += kTile) {
    const int points = std::min<int64_t>(kTile, count - done);
    HWY_ALIGN uint32_t phase[kTile];
    HWY_ALIGN int32_t pixel[kTile];
    HWY_ALIGN float centres[2 * kTile];
    for (int i = 0; i < points; i += kLanes) {
      hn::Store(Scramble(hn::Iota(kUints, first + done + i) ^ key) + advance, kUints, phase + i);
    }
    for (int i = 0; i < points; i += kLanes / 2) {
      const auto place = hn::Iota(kDoubles, first + done + i) +
                         hn::PromoteTo(kDoubles, hn::Load(kHalfUints, phase + i)) * real(0x1p-32);
      const auto index = hn::Min(hn::Floor(place * real(run)), real(height * width - 1));
      const auto y = hn::Floor((index + real(0.5)) * real(1.0 / width));
      const auto x = index - y * real(width);
      hn::Store(hn::DemoteTo(kHalfInts, index), kHalfInts, pixel + i);
      hn::Store(hn::DemoteTo(kHalfFloats, (x + real(0.5)) * real(1.0 / width)), kHalfFloats, centres + i);
      hn::Store(hn::DemoteTo(kHalfFloats, (y + real(0.5)) * real(1.0 / height)), kHalfFloats, centres + kTile + i);
    }
    StoreTile(centres, points, 2, coordinates + 2 * done, 2);

    float* HWY_RESTRICT to = targets + done * channels;
    batch.pixels->Visit([&](auto values) HWY_ATTR {
      constexpr hn::FixedTag<float, 4> kPixel;
      constexpr hn::FixedTag<typename decltype(values)::value_type, 4> kStored;
      const auto gain = hn::Set(kPixel, batch.gain);
      const auto bias = hn::Set(kPixel, batch.bias);
      const auto size = static_cast<int64_t>(values.size());
      for (int i = 0; i < points; ++i) {
        // Four values at a time wherever they fit: the next pixel overwrites the surplus.
        const int64_t from = int64_t{pixel[i]} * channels;
        const bool fits = from + 4 <= size && i + 4 <= points;
        const auto stored = fits ? hn::LoadU(kStored, &values[from]) : hn::LoadN(kStored, &values[from], channels);
        const auto target = hn::MulAdd(ToFloats(kPixel, stored), gain, bias);
        if (fits) {
          hn::StoreU(target, kPixel, to + i * channels);
        } else {
          hn::StoreN(target, kPixel, to + i * channels, channels);
        }
      }
    });
  }
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(SamplePixels);

void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates, float* targets) {
  HWY_DYNAMIC_DISPATCH(SamplePixels)(batch, first, count, coordinates, targets);
}

}  // namespace inr::kernels
#endif
