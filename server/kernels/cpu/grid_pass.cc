#include "server/kernels/cpu/grid_pass.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/scratch.h"

namespace inr::kernels {

GridPass::GridPass(const Grid& grid, int64_t max_points)
    : grid_(grid), tile_floats_((grid.dimensions + grid.outputs()) * kTile), extents_(CeilDiv(max_points, kTile)) {
  thread_local Scratch scratch;
  tiles_ = scratch.Reserve(std::ssize(extents_) * tile_floats_);
}

void GridPass::Keep(int64_t point, int count, const float* coordinates, const float* gradient) {
  extents_[point / kTile] = RowExtent(coordinates + (grid_.dimensions - 1) * kTile, count);
  float* const after = std::copy_n(coordinates, grid_.dimensions * kTile, tiles_ + point / kTile * tile_floats_);
  std::copy_n(gradient, tile_floats_ - grid_.dimensions * kTile, after);
}

void GridPass::Scatter(int64_t points, Compute compute) const {
  const std::span extents = std::span(extents_).first(CeilDiv(points, kTile));
  Extent all;
  float sum_of_lengths = 0;
  for (const Extent& extent : extents) {
    all = {std::min(all.low, extent.low), std::max(all.high, extent.high)};
    sum_of_lengths += extent.high - extent.low;
  }
  // A tile is visited once for every slab that it reaches. So scattered points get slabs only to occupy spare threads,
  // and points in row order also to balance the load.
  const int64_t threads = compute.pool->threads();
  const int64_t levels = std::ssize(grid_.levels);
  const bool in_row_order = sum_of_lengths < 2 * (all.high - all.low);
  const int64_t slabs = grid_.dimensions == 1 || threads == 1 ? 1 : CeilDiv(threads, levels) + (in_row_order ? 1 : 0);
  compute.ParallelFor(levels * slabs,
                      [&](int64_t task) { ScatterSlab(task / slabs, task % slabs, slabs, all, points); });
}

void GridPass::ScatterSlab(int64_t level_index, int64_t slab, int64_t slabs, Extent all, int64_t points) const {
  const GridLevel& level = grid_.levels[level_index];
  // Hashed rows overlap anywhere, so one task takes the whole level.
  const bool whole = slabs == 1 || level.hashed;
  if (level.gradient == nullptr || (whole && slab > 0)) return;
  int row = grid_.dimensions;
  for (int64_t i = 0; i < level_index; ++i) row += grid_.levels[i].features;

  // The vertices along the last axis that an extent's points read, with one to spare for rounding.
  const int64_t resolution = level.resolution[grid_.dimensions - 1];
  const auto begin_of = [&](Extent extent) { return std::max<int64_t>(0, std::llround(extent.low * resolution) - 3); };
  const auto end_of = [&](Extent extent) {
    return std::min<int64_t>(resolution, std::llround(extent.high * resolution) + 3);
  };
  const int64_t length = end_of(all) - begin_of(all);
  const int64_t begin = whole ? 0 : begin_of(all) + length * slab / slabs;
  const int64_t end = whole ? resolution : begin_of(all) + length * (slab + 1) / slabs;
  ForEachTile(0, points, [&](int64_t point, int count) {
    const Extent extent = extents_[point / kTile];
    if (end_of(extent) <= begin || begin_of(extent) >= end) return;
    const float* tile = tiles_ + point / kTile * tile_floats_;
    ScatterLevel(grid_, level, tile, count, tile + row * kTile, level.entries * begin / resolution,
                 level.entries * end / resolution);
  });
}

}  // namespace inr::kernels
