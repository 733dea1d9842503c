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

// Aligned so that they move in one instruction where they can.
template <int kCount>
struct alignas(kCount == 3 ? 4 : 4 * kCount) Floats {
  static constexpr int kSize = kCount;
  float v[kCount];

  INR_DEVICE bool IsZero() const {
    bool zero = true;
    INR_UNROLL for (const float value : v) zero &= value == 0;
    return zero;
  }
};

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

INR_DEVICE int Lane() { return ThreadInBlock() & (kWarpLanes - 1); }
INR_DEVICE int Warp() { return ThreadInBlock() / kWarpLanes; }
INR_DEVICE int64_t ThreadInGrid() { return int64_t{BlockIndex()} * BlockThreads() + ThreadInBlock(); }

// Where this lane's element `e` lies in the tile.
INR_DEVICE int RowOf(int e) { return Lane() / 4 + (e & 2) * 4; }
INR_DEVICE int ColumnOf(int e) { return Lane() % 4 * 2 + (e & 1) + (e & 4) * 2; }

// The tile whose rows are all these 16 numbers, which are aligned in pairs.
INR_DEVICE Tile EveryRow(const float* row) {
  Tile tile;
  INR_UNROLL for (int e = 0; e < kTileShare; e += 2) {
    const Floats<2> pair = *reinterpret_cast<const Floats<2>*>(row + ColumnOf(e));
    tile.v[e] = pair.v[0];
    tile.v[e + 1] = pair.v[1];
  }
  return tile;
}

// A matrix of under 2^31 elements in device memory. A tile of it begins at a row and a column, and is cut off at `rows`
// and `columns`.
template <typename Float>
struct Matrix {
  Float* data = nullptr;
  int columns = 0;
  int row_stride = 0;
  int column_stride = 0;
  bool paired = false;  // Whether a lane's two neighbouring elements can move in one instruction.

  INR_DEVICE Float& at(int row, int column) const {
    return data[static_cast<uint32_t>(row * row_stride + column * column_stride)];
  }

  INR_DEVICE Tile Load(int row, int rows, int column) const {
    Tile tile = {};
    ForEachPiece(row, rows, column, [&](int e, auto piece, const float* from) {
      piece = *reinterpret_cast<const decltype(piece)*>(from);
      INR_UNROLL for (int i = 0; i < piece.kSize; ++i) tile.v[e + i] = piece.v[i];
    });
    return tile;
  }

  INR_DEVICE void Store(int row, int rows, int column, const Tile& tile) const {
    ForEachPiece(row, rows, column, [&](int e, auto piece, float* to) {
      INR_UNROLL for (int i = 0; i < piece.kSize; ++i) piece.v[i] = tile.v[e + i];
      *reinterpret_cast<decltype(piece)*>(to) = piece;
    });
  }

  // Atomically.
  INR_DEVICE void Add(int row, int rows, int column, const Tile& tile) const {
    ForEachPiece(row, rows, column,
                 [&](int e, auto piece, float* to) { AtomicAdd<decltype(piece)::kSize>(to, tile.v + e); });
  }

  template <typename Visit>
  INR_DEVICE void ForEachPiece(int row, int rows, int column, const Visit& visit) const {
    const auto each = [&](auto piece) {
      INR_UNROLL for (int e = 0; e < kTileShare; e += decltype(piece)::kSize) {
        if (row + RowOf(e) < rows && column + ColumnOf(e) < columns)
          visit(e, piece, &at(row + RowOf(e), column + ColumnOf(e)));
      }
    };
    paired ? each(Floats<2>{}) : each(Floats<1>{});
  }
};

template <typename Float>
INR_HOST_DEVICE Matrix<Float> RowMajor(Float* data, int columns) {
  return {data, columns, columns, 1, columns % 2 == 0 && reinterpret_cast<uintptr_t>(data) % sizeof(Floats<2>) == 0};
}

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

// A product's right operand has its pairs in this order, or each use would move them to neighbouring registers.
INR_DEVICE PackedTile AsRight(const PackedTile& tile) {
  return {{tile.pairs[0], tile.pairs[2], tile.pairs[1], tile.pairs[3]}};
}

// The functions below are called by all lanes together.

INR_DEVICE PackedTile Transposed(const PackedTile& tile) {
  return {{TransposeM8N8(tile.pairs[0]), TransposeM8N8(tile.pairs[2]), TransposeM8N8(tile.pairs[1]),
           TransposeM8N8(tile.pairs[3])}};
}

// Transposing is free on the way through shared memory, where a tile is then four 8 x 8 matrices.
INR_DEVICE void StoreForTransposing(const PackedTile& tile, PackedTile* to) {
  INR_UNROLL for (int i = 0; i < kTileShare / 2; ++i) {
    reinterpret_cast<uint32_t*>(to)[i * kWarpLanes + Lane()] = tile.pairs[i];
  }
}
template <bool kAsRight>
INR_DEVICE PackedTile LoadTransposed(const PackedTile* from) {
  // A left operand takes the two middle matrices in the other order.
  const int matrix = Lane() / 8;
  PackedTile tile;
  LoadTransposedM8N8X4(from + (kAsRight || matrix == 0 || matrix == 3 ? Lane() : Lane() ^ 24), tile.pairs);
  return tile;
}

// Adds the sums of a bfloat16 tile's rows to each of the first eight columns of `sums`.
INR_DEVICE void AddRowSums(const PackedTile& tile, Tile& sums) {
  const uint32_t ones = PackPair<kBfloat>(1, 1);
  MmaM16N8K16<kBfloat>(tile.pairs, ones, ones, sums.v);
}

// sum += a b^T, accumulated in float32. `b` has been through AsRight.
template <bool kFormat>
INR_DEVICE void MultiplyAdd(const PackedTile& a, const PackedTile& b, Tile& sum) {
  MmaM16N8K16<kFormat>(a.pairs, b.pairs[0], b.pairs[1], sum.v);
  MmaM16N8K16<kFormat>(a.pairs, b.pairs[2], b.pairs[3], sum.v + 4);
}

}  // namespace inr::kernels::INR_GPU
