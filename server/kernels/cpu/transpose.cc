// Between arrays of points and tiles.
#include "server/kernels/cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/transpose.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

// Each moves kLanes points.

void LoadVectors(const float* points, int width, float* tile) {
  V v[4];
  if (width == 1) {
    Store(Load(points), tile);
  } else if (width == 2) {
    hn::LoadInterleaved2(kFloats, points, v[0], v[1]);
    INR_UNROLL for (int i = 0; i < 2; ++i) Store(v[i], tile + i * kTile);
  } else if (width == 3) {
    hn::LoadInterleaved3(kFloats, points, v[0], v[1], v[2]);
    INR_UNROLL for (int i = 0; i < 3; ++i) Store(v[i], tile + i * kTile);
  } else {
    for (int first = 0; first < width; first += kLanes) {
      const int rows = HWY_MIN(kLanes, width - first);
      V square[kLanes];
      INR_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = hn::LoadN(kFloats, points + i * width + first, rows);
      Deinterleave(square);
      INR_UNROLL for (int i = 0; i < kLanes; ++i) {
        if (i < rows) Store(square[i], tile + (first + i) * kTile);
      }
    }
  }
}

void StoreVectors(const float* tile, int width, float* points, int stride) {
  if (width == 1 && stride == 1) return Store(Load(tile), points);
  if (width == 2 && stride == 2) return hn::StoreInterleaved2(Load(tile), Load(tile + kTile), kFloats, points);
  if (width == 3 && stride == 3) {
    return hn::StoreInterleaved3(Load(tile), Load(tile + kTile), Load(tile + 2 * kTile), kFloats, points);
  }
  if (width == 4 && stride == 4) {
    return hn::StoreInterleaved4(Load(tile), Load(tile + kTile), Load(tile + 2 * kTile), Load(tile + 3 * kTile),
                                 kFloats, points);
  }
  for (int first = 0; first < width; first += kLanes) {
    V square[kLanes];
    INR_UNROLL for (int i = 0; i < kLanes; ++i) {
      square[i] = first + i < width ? Load(tile + (first + i) * kTile) : hn::Zero(kFloats);
    }
    Interleave(square);
    // Whole vectors are faster to store, and zeros in the gap between points do no harm.
    if (first + kLanes <= stride) {
      INR_UNROLL for (int i = 0; i < kLanes; ++i) Store(square[i], points + i * stride + first);
    } else {
      INR_UNROLL for (int i = 0; i < kLanes; ++i)
          hn::StoreN(square[i], kFloats, points + i * stride + first, width - first);
    }
  }
}

void LoadTile(const float* points, int count, int width, float* tile) {
  int point = 0;
  for (; point + kLanes <= count; point += kLanes) LoadVectors(points + point * width, width, tile + point);
  for (; point < count || point % kPadding != 0; ++point) {
    for (int i = 0; i < width; ++i) tile[i * kTile + point] = point < count ? points[point * width + i] : 0;
  }
}

void StoreTile(const float* tile, int count, int width, float* points, int stride) {
  int point = 0;
  for (; point + kLanes <= count; point += kLanes) StoreVectors(tile + point, width, points + point * stride, stride);
  for (; point < count; ++point) {
    for (int i = 0; i < width; ++i) points[point * stride + i] = tile[i * kTile + point];
  }
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(LoadTile);
HWY_EXPORT(StoreTile);

void LoadTile(const float* points, int count, int width, float* tile) {
  HWY_DYNAMIC_DISPATCH(LoadTile)(points, count, width, tile);
}

void StoreTile(const float* tile, int count, int width, float* points, int stride) {
  HWY_DYNAMIC_DISPATCH(StoreTile)(tile, count, width, points, stride);
}

}  // namespace inr::kernels
#endif
