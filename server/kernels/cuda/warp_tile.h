// 16 x 16 matrices spread over the lanes of a warp. Like every header here, it follows a binding such as
// cuda_kernels.cu.
//
// A lane holds the same eight elements of a tensor core's result as of its next left operand. So a layer's output
// becomes the next layer's input without passing between lanes.
#pragma once

#include <cstdint>
#include <cstring>

namespace inr::kernels::INR_GPU {

inline constexpr int kWarpLanes = 32;
inline constexpr int kTileSide = 16;
inline constexpr int kTileShare = 8;

struct Tile {
  float v[kTileShare];
};

// Element by element.
INR_DEVICE Tile operator+(Tile a, const Tile& b) {
  INR_UNROLL for (int e = 0; e < kTileShare; ++e) a.v[e] += b.v[e];
  return a;
}
INR_DEVICE Tile operator*(Tile a, const Tile& b) {
  INR_UNROLL for (int e = 0; e < kTileShare; ++e) a.v[e] *= b.v[e];
  return a;
}

// A tile in float16 or bfloat16. In memory, the shares of a tile's 32 lanes are consecutive.
struct alignas(16) PackedTile {
  uint32_t pairs[kTileShare / 2];
};

INR_DEVICE int Lane() { return ThreadInBlock() % kWarpLanes; }
INR_DEVICE int64_t ThreadInGrid() { return int64_t{BlockIndex()} * BlockThreads() + ThreadInBlock(); }

// Where this lane's element `e` lies in the tile.
INR_DEVICE int RowOf(int e) { return Lane() / 4 + (e & 2) * 4; }
INR_DEVICE int ColumnOf(int e) { return Lane() % 4 * 2 + (e & 1) + (e & 4) * 2; }

// Forward passes use float16 for its digits, and backward passes bfloat16 for its range, which spares loss scaling.
inline constexpr bool kHalf = false;
inline constexpr bool kBfloat = true;

// What float16 loses of `value`.
INR_DEVICE float LowPart(float value) { return value - RoundToHalf(value); }

template <bool kFormat>
INR_DEVICE PackedTile Pack(const Tile& tile) {
  PackedTile packed;
  INR_UNROLL for (int i = 0; i < kTileShare / 2; ++i) packed.pairs[i] =
      PackPair<kFormat>(tile.v[2 * i], tile.v[2 * i + 1]);
  return packed;
}

INR_DEVICE Tile UnpackBfloats(const PackedTile packed) {
  Tile tile;
  INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
    const uint32_t bits = e % 2 == 0 ? packed.pairs[e / 2] << 16 : packed.pairs[e / 2] & 0xffff0000;
    memcpy(&tile.v[e], &bits, sizeof(bits));
  }
  return tile;
}

// The functions below are called by all lanes together.

INR_DEVICE PackedTile Transposed(const PackedTile& tile) {
  return {{TransposeM8N8(tile.pairs[0]), TransposeM8N8(tile.pairs[2]), TransposeM8N8(tile.pairs[1]),
           TransposeM8N8(tile.pairs[3])}};
}

// sum += a b^T, accumulated in float32.
template <bool kFormat>
INR_DEVICE void MultiplyAdd(const PackedTile& a, const PackedTile& b, Tile& sum) {
  MmaM16N8K16<kFormat>(a.pairs, b.pairs[0], b.pairs[2], sum.v);
  MmaM16N8K16<kFormat>(a.pairs, b.pairs[1], b.pairs[3], sum.v + 4);
}

}  // namespace inr::kernels::INR_GPU
