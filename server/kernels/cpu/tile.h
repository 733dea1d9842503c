// The SIMD steps that a Chain is made of. Each runs the best instruction set of the CPU at hand.
//
// A tile holds up to kTile points with one feature per row, so a vector holds one feature of several points and no
// network width needs padding. Rows are kTile floats apart. A step may read and write the columns from `count` up to
// the next multiple of kPadding, and keeps them finite.
#pragma once

#include <algorithm>
#include <cstdint>

#include "server/kernels/activation.h"
#include "server/kernels/grid.h"

namespace inr::kernels {

inline constexpr int kTile = 128;
// A multiple of every instruction set's vector length.
inline constexpr int kPadding = 16;

// Calls `body` with the first point and the size of each tile in [first, end).
template <typename Body>
void ForEachTile(int64_t first, int64_t end, const Body& body) {
  for (; first < end; first += kTile) body(first, static_cast<int>(std::min<int64_t>(kTile, end - first)));
}

// c (m x n) = a (m x k) b (k x n), plus either `bias` (one value per row, or null) or what c held.
struct MatMulArgs {
  int m;
  int n;  // A multiple of kPadding.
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
};
void MatMul(const MatMulArgs& args);

// Between a tile and exactly `count` points of `width` features, `stride` floats apart. LoadTile zeroes the padding.
void LoadTile(const float* points, int count, int width, float* tile);
void StoreTile(const float* tile, int count, int width, float* points, int stride);

// y = activation(z), on `rows` rows.
void Activate(const Activation& activation, const float* z, int rows, int count, float* y);
// Turns the gradient of y into that of z.
void PullBackActivation(const Activation& activation, const float* z, const float* y, int rows, int count,
                        float* gradient);
void Multiply(const float* a, const float* b, int rows, int count, float* product);
// Adds the sum of each row to sums[row].
void AddRowSums(const float* tile, int rows, int count, float* sums);
// Replaces `target` with `factor` * (output - target), and returns the sum of the squared differences.
float ScaledDifference(const float* output, int rows, int count, float factor, float* target);

// Of some coordinates, after clamping them to 0 to 1 as a grid does.
struct Extent {
  float low = 1;
  float high = 0;
};
Extent RowExtent(const float* row, int count);

// Interpolates one level at the points of the tile `coordinates`, and writes level.features rows.
void GatherLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, float* features);
// Adds to level.gradient what follows from the gradient of those rows, but only in the rows of vertices that start in
// the entries [first_entry, end_entry).
void ScatterLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, const float* gradient,
                  int64_t first_entry, int64_t end_entry);

}  // namespace inr::kernels
