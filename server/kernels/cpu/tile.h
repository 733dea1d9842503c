// The SIMD steps that a Chain is made of. Each runs the best instruction set of the CPU at hand.
//
// A tile holds up to kTile points with one feature per row, so a vector holds one feature of several points and no
// network width needs padding. Rows are kTile floats apart. The columns from `count` up to the next multiple of
// kPadding are points at the origin, whose gradient is zero; `columns` counts them too.
//
// In bfloat16, each float holds a pair of numbers that are consecutive in a product's sum. Row i of n is paired with
// row i + ceil(n / 2), or each even vector of columns with the next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "server/kernels/activation.h"
#include "server/kernels/grid.h"

namespace inr::kernels {

inline constexpr int kTile = 128;
// A multiple of every instruction set's vector length, and twice that.
inline constexpr int kRowPadding = 16;
inline constexpr int kPadding = 2 * kRowPadding;
// Operands with a point per row are saved in panels of this many features.
inline constexpr int kPanel = 64;

// A layer with no more inputs or outputs is thin: a matrix product would spend its time on loads and stores.
inline constexpr int kMostThinInputs = 4;

// Whether this CPU multiplies bfloat16 pairs.
bool HasBfloat16();

// Calls `body` with the first point and the size of each tile in [first, end).
template <typename Body>
void ForEachTile(int64_t first, int64_t end, const Body& body) {
  for (; first < end; first += kTile) body(first, static_cast<int>(std::min<int64_t>(kTile, end - first)));
}

// c (m x n) = a (m x k) b (k x n), plus either `bias` (one value per row, or null) or what c held.
struct MatMulArgs {
  int m;
  int n;  // A multiple of kRowPadding.
  int k;
  const float* a;
  int a_row_stride;
  int a_column_stride;
  const float* b;
  int b_row_stride;
  float* c;
  int c_row_stride;
  const float* bias = nullptr;
  bool accumulate = false;
  bool paired = false;  // Whether a and b hold bfloat16 pairs.
  // What the next step reads and writes beyond the cache. It is fetched bit by bit, while the arithmetic goes on.
  std::span<const float> read_next[2];
  std::span<const float> written_next;
};
void MatMul(const MatMulArgs& args);

// Between a tile and exactly `count` points of `width` features, `stride` floats apart. LoadTile zeroes the padding.
void LoadTile(const float* points, int count, int width, float* tile);
void StoreTile(const float* tile, int count, int width, float* points, int stride);

// A layer's affine map: either a tile, or so cheap that computing it beats storing it.
struct AffineTile {
  float* tile;  // Or null, and then:
  const float* source;
  const float* weight;
  const float* bias;  // Or null.
  int inputs;         // 0 for a diagonal.
};

// activation(affine + addend) * gate, written in each form that is not null.
struct ActivateArgs {
  Activation activation;
  bool coarse;  // Whether it need only be as exact as bfloat16.
  int rows;
  int columns;
  AffineTile affine;  // The addend is added to its tile in place.
  const float* addend;
  const float* gate;
  float* values;  // May be the affine tile.
  float* rows_paired;
  float* columns_paired;
};
void Activate(const ActivateArgs& args);

// Turns the gradient of what Activate wrote into that of its affine tile, in each form that is not null.
struct DescendArgs {
  struct Operand {
    float* gradient;
    bool accumulate;
  };
  Activation activation;
  bool coarse;
  int rows;
  int columns;
  const float* gradient;
  AffineTile affine;
  const float* gate;
  Operand to_gate;
  Operand to_addend;
  float* bias_sums;  // Each row's sum is added to it.
  float* result;     // May be `gradient`.
  float* rows_paired;
  float* columns_paired;  // Its rows are kTile / 2 apart.
};
void Descend(const DescendArgs& args);

// Sets each row of `to` to its factor times that of `from`, plus either its bias (if any) or what it held.
void ScaleRows(const float* from, int rows, int columns, const float* factors, const float* biases, bool accumulate,
               float* to);
// Adds a b^T to `sums`, which is padded to kRowPadding. With 0 for `b_rows`, adds only the diagonal.
void AddRowProducts(const float* a, int a_rows, const float* b, int b_rows, int columns, float* sums);
// Sets the row `sums` to the sum of each column of the elementwise product.
void SumColumnProducts(const float* a, const float* b, int rows, int columns, float* sums);
// Adds a matrix to another.
void AddRows(const float* from, int from_stride, int rows, int columns, float* to, int to_stride);
// Writes a pair for each of `low`. Zeros make up for a shorter `high`.
void PackPairs(std::span<const float> low, std::span<const float> high, float* pairs);
// Replaces `target` with `factor` * (output - target), and returns the sum of the squared differences.
float ScaledDifference(const float* output, int rows, int count, float factor, float* target);

// Of some coordinates, after clamping them to 0 to 1 as a grid does.
struct Extent {
  float low = 1;
  float high = 0;
};
Extent RowExtent(const float* row, int count);

// Interpolates one level at the points of the tile `coordinates`, and writes level.features rows. With a `slope_axis`
// these are the derivatives along it, and the coordinates must be from 0 to 1.
inline constexpr int kNoAxis = -1;
void GatherLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, int slope_axis,
                 float* features);
// Adds to level.gradient what follows from the gradient of those rows, but only in the rows of vertices that start in
// the entries [first_entry, end_entry).
void ScatterLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, const float* gradient,
                  int64_t first_entry, int64_t end_entry);

}  // namespace inr::kernels
