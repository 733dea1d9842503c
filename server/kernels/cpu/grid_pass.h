#pragma once

#include <cstdint>
#include <vector>

#include "server/base/compute_pool.h"
#include "server/kernels/cpu/tile.h"
#include "server/kernels/grid.h"

namespace inr::kernels {

// Carries one pass of points from the layers' backward step to the grid's. Each task of the second step owns a part of
// one level, and adds to it from every tile in order: so no sum depends on the threads, and no table is copied.
// One instance per thread.
class GridPass {
 public:
  GridPass(const Grid& grid, int64_t max_points);

  // Keeps the coordinates of the tile at `point` of the pass, and its features' gradient. Different tiles may be kept
  // at once.
  void Keep(int64_t point, int count, const float* coordinates, const float* gradient);

  // Adds the first `points` to the levels' gradients.
  void Scatter(int64_t points, Compute compute) const;

 private:
  // A slab is a level's share of the extent `all` along the last axis.
  void ScatterSlab(int64_t level_index, int64_t slab, int64_t slabs, Extent all, int64_t points) const;

  const Grid& grid_;
  int64_t tile_floats_;
  float* tiles_;                 // Per tile: the coordinates, then the gradient.
  std::vector<Extent> extents_;  // Per tile, along the last axis.
};

}  // namespace inr::kernels
