// Spreads a Chain's tiles over the compute pool.
//
// Backpropagation takes the points a pass at a time. First each task runs its tiles through the layers, summing their
// gradients in a slot of its own and keeping the gradient of the grid's features. Then each task owns a part of one
// grid, and adds to it from every tile in order. No sum depends on which thread runs what, and no grid is copied.
#include "server/kernels/chain.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/chain_tile.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {
namespace {

constexpr int64_t kMaxTasksPerPass = 32;

// Calls `body` with the first point and the size of each tile in [first, end).
template <typename Body>
void ForEachTile(int64_t first, int64_t end, const Body& body) {
  for (; first < end; first += kTile) body(first, static_cast<int>(std::min<int64_t>(kTile, end - first)));
}

void ForwardRange(const Chain& chain, const float* input, int64_t first, int64_t end, float* output) {
  ChainTile tile(chain, /*for_backward=*/false);
  const int outputs = chain.outputs();
  ForEachTile(first, end, [&](int64_t point, int count) {
    StoreTile(tile.Forward(input, point, count), count, outputs, output + point * outputs, outputs);
  });
}

// What the layers leave for the grid: per tile, its coordinates and then the gradient of its features.
class GridPass {
 public:
  GridPass(const Grid& grid, int64_t max_points, Compute compute)
      : grid_(grid), tile_floats_((grid.dimensions + grid.outputs()) * kTile), compute_(compute) {
    thread_local Scratch scratch;
    tiles_ = scratch.Reserve(CeilDiv(max_points, kTile) * tile_floats_);
    // With more threads than levels, dense levels are cut into slabs along the last axis.
    const int64_t threads = compute.pool->threads();
    slabs_ = grid.dimensions > 1 && threads > std::ssize(grid.levels) ? CeilDiv(threads, std::ssize(grid.levels)) : 1;
    if (slabs_ > 1) extents_.resize(CeilDiv(max_points, kTile));
  }

  // Keeps the coordinates of the tile at `point` of the pass, and returns where its gradient belongs.
  float* Keep(int64_t point, int count, const float* coordinates) {
    if (slabs_ > 1) {
      const float* last_axis = coordinates + (grid_.dimensions - 1) * kTile;
      Extent& extent = extents_[point / kTile] = {};
      // Whatever is outside the domain or not a number reads an edge.
      for (int i = 0; i < count; ++i) extent.Include(last_axis[i] > 0 ? std::min(last_axis[i], 1.0F) : 0);
    }
    return std::copy_n(coordinates, grid_.dimensions * kTile, tiles_ + point / kTile * tile_floats_);
  }

  void Scatter(int64_t points) const {
    compute_.ParallelFor(std::ssize(grid_.levels) * slabs_,
                         [&](int64_t task) { ScatterSlab(task / slabs_, task % slabs_, points); });
  }

 private:
  // Of coordinates along the last axis.
  struct Extent {
    float low = 1;
    float high = 0;
    void Include(float coordinate) {
      low = std::min(low, coordinate);
      high = std::max(high, coordinate);
    }
  };

  void ScatterSlab(int64_t index, int64_t slab, int64_t points) const {
    const GridLevel& level = grid_.levels[index];
    const bool whole = slabs_ == 1 || level.hashed;
    if (level.gradient == nullptr || (whole && slab > 0)) return;
    int row = grid_.dimensions;
    for (int64_t i = 0; i < index; ++i) row += grid_.levels[i].features;

    // A slab is a range of vertex indices along the last axis. Together they cover what the pass touches.
    const int64_t resolution = level.resolution[grid_.dimensions - 1];
    const auto begin_of = [&](Extent extent) {
      return std::max<int64_t>(0, std::llround(extent.low * resolution) - 3);
    };
    const auto end_of = [&](Extent extent) {
      return std::min<int64_t>(resolution, std::llround(extent.high * resolution) + 3);
    };
    int64_t begin = 0;
    int64_t end = resolution;
    if (!whole) {
      Extent all;
      ForEachTile(0, points, [&](int64_t point, int /*count*/) {
        all.Include(extents_[point / kTile].low);
        all.Include(extents_[point / kTile].high);
      });
      const int64_t length = end_of(all) - begin_of(all);
      begin = begin_of(all) + length * slab / slabs_;
      end = begin_of(all) + length * (slab + 1) / slabs_;
    }
    ForEachTile(0, points, [&](int64_t point, int count) {
      if (!whole && (end_of(extents_[point / kTile]) <= begin || begin_of(extents_[point / kTile]) >= end)) return;
      const float* tile = tiles_ + point / kTile * tile_floats_;
      ScatterLevel(grid_, level, tile, count, tile + row * kTile, level.entries * begin / resolution,
                   level.entries * end / resolution);
    });
  }

  const Grid& grid_;
  int64_t tile_floats_;
  Compute compute_;
  float* tiles_;
  int64_t slabs_;
  std::vector<Extent> extents_;
};

// Sets a tile's output gradient from its output, and returns its share of the loss.
using Seed = absl::FunctionRef<float(int64_t first, int count, const float* output, float* gradient)>;

double Backpropagate(const Chain& chain, const float* input, int64_t count, Seed seed, float* input_gradient,
                     Compute compute) {
  if (count == 0) return 0;
  // A task also clears and sums a slot, so it takes two tiles at least.
  const int64_t task_points = std::max<int64_t>(chain.points_per_task() / 2 / kTile, 2) * kTile;
  const int64_t slots = std::min(kMaxTasksPerPass, CeilDiv(count, task_points));
  const int64_t slot_floats = LayerSums::Floats(chain);
  thread_local Scratch scratch;
  float* const sums = scratch.Reserve(slots * slot_floats);
  std::vector<double> losses(slots);
  std::optional<GridPass> grid;
  if (chain.grid) grid.emplace(*chain.grid, slots * task_points, compute);

  for (int64_t pass = 0; pass < count; pass += slots * task_points) {
    const int64_t points = std::min(slots * task_points, count - pass);
    compute.ParallelFor(CeilDiv(points, task_points), [&](int64_t slot) {
      float* slot_sums = sums + slot * slot_floats;
      if (pass == 0) std::fill_n(slot_sums, slot_floats, 0.0F);
      ChainTile tile(chain, /*for_backward=*/true);
      thread_local Scratch input_scratch;
      float* const input_tile = input_gradient == nullptr ? nullptr : input_scratch.Reserve(chain.inputs * kTile);
      double loss = 0;
      ForEachTile(slot * task_points, std::min(points, (slot + 1) * task_points), [&](int64_t point, int size) {
        loss += seed(pass + point, size, tile.Forward(input, pass + point, size), tile.output_gradient());
        tile.Backward(slot_sums, grid ? grid->Keep(point, size, tile.input()) : input_tile);
        if (input_tile != nullptr) {
          StoreTile(input_tile, size, chain.inputs, input_gradient + (pass + point) * chain.inputs, chain.inputs);
        }
      });
      losses[slot] += loss;
    });
    if (grid) grid->Scatter(points);
  }

  constexpr int64_t kFloatsPerTask = 8192;
  compute.ParallelFor(CeilDiv(slot_floats, kFloatsPerTask), [&](int64_t task) {
    const int64_t first = task * kFloatsPerTask;
    const int64_t floats = std::min(kFloatsPerTask, slot_floats - first);
    for (int64_t slot = 1; slot < slots; ++slot) {
      const float* from = sums + slot * slot_floats + first;
      std::transform(from, from + floats, sums + first, sums + first, std::plus<>());
    }
  });
  for (int i = 0; i < std::ssize(chain.layers); ++i) LayerSums::AddToGradients(chain, i, sums);
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace

int64_t Chain::points_per_task() const {
  // In multiply-adds. Reading a level costs about as much as 300.
  int64_t cost = grid ? 300 * std::ssize(grid->levels) : 1;
  for (const Layer& layer : layers) cost += layer.inputs * layer.outputs;
  return std::clamp<int64_t>((int64_t{1} << 22) / cost / kTile, 1, 32) * kTile;
}

void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) {
  ForwardRange(chain, input, 0, count, output);
}

void ChainForward(const Chain& chain, const float* input, int64_t count, float* output, Compute compute) {
  const int64_t task_points = chain.points_per_task();
  compute.ParallelFor(CeilDiv(count, task_points), [&](int64_t task) {
    ForwardRange(chain, input, task * task_points, std::min(count, (task + 1) * task_points), output);
  });
}

void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                   float* input_gradient, Compute compute) {
  const int outputs = chain.outputs();
  const auto seed = [&](int64_t first, int size, const float* /*output*/, float* gradient) {
    LoadTile(output_gradient + first * outputs, size, outputs, gradient);
    return 0.0F;
  };
  Backpropagate(chain, input, count, seed, input_gradient, compute);
}

double ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         Compute compute) {
  const int outputs = chain.outputs();
  const auto seed = [&](int64_t first, int size, const float* output, float* gradient) {
    LoadTile(target + first * outputs, size, outputs, gradient);
    return ScaledDifference(output, outputs, size, 2 * weight, gradient);
  };
  return weight * Backpropagate(chain, input, count, seed, nullptr, compute);
}

}  // namespace inr::kernels
