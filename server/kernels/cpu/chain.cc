// Spreads a Chain's tiles over the compute pool.
//
// Backpropagation takes the points a pass at a time. First each task runs its tiles through the layers, summing their
// gradients in a slot of its own. Then GridPass adds to the grids. No sum depends on which thread runs what.
#include <algorithm>
#include <functional>
#include <numeric>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/chain_tile.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/cpu/grid_pass.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {
namespace {

constexpr int64_t kMaxTasksPerPass = 32;

void ForwardRange(const Chain& chain, const float* input, int64_t first, int64_t end, float* output) {
  ChainTile tile(chain, /*for_backward=*/false);
  const int outputs = chain.outputs();
  ForEachTile(first, end, [&](int64_t point, int count) {
    StoreTile(tile.Forward(input, point, count), count, outputs, output + point * outputs, outputs);
  });
}

// Sets a tile's output gradient from its output, and returns its share of the loss.
using Seed = absl::FunctionRef<float(int64_t first, int count, const float* output, float* gradient)>;

double Backpropagate(const Chain& chain, const float* input, int64_t count, Seed seed, float* input_gradient,
                     Compute compute) {
  if (count == 0) return 0;
  // A task also clears and sums a slot, so it takes two tiles at least.
  const int64_t task_points = std::max<int64_t>(PointsPerTask(chain) / 2 / kTile, 2) * kTile;
  const int64_t slots = std::min(kMaxTasksPerPass, CeilDiv(count, task_points));
  const int64_t slot_floats = LayerSums::Floats(chain);
  thread_local Scratch scratch;
  float* const sums = scratch.Reserve(slots * slot_floats);
  std::vector<double> losses(slots);
  std::optional<GridPass> grid;
  if (chain.grid) grid.emplace(*chain.grid, slots * task_points);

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
    if (grid) grid->Scatter(points, compute);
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

int64_t PointsPerTask(const Chain& chain) {
  // In multiply-adds. Reading a level costs about as much as 300.
  int64_t cost = chain.grid ? 300 * std::ssize(chain.grid->levels) : 1;
  for (const Layer& layer : chain.layers) cost += layer.inputs * layer.outputs;
  return std::clamp<int64_t>((int64_t{1} << 22) / cost / kTile, 1, 32) * kTile;
}

void ChainForwardHere(const Chain& chain, const float* input, int64_t count, float* output) {
  ForwardRange(chain, input, 0, count, output);
}

void CpuKernels::ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const {
  const int64_t task_points = PointsPerTask(chain);
  compute_.ParallelFor(CeilDiv(count, task_points), [&](int64_t task) {
    ForwardRange(chain, input, task * task_points, std::min(count, (task + 1) * task_points), output);
  });
}

void CpuKernels::ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                               float* input_gradient) const {
  const int outputs = chain.outputs();
  const auto seed = [&](int64_t first, int size, const float* /*output*/, float* gradient) {
    LoadTile(output_gradient + first * outputs, size, outputs, gradient);
    return 0.0F;
  };
  Backpropagate(chain, input, count, seed, input_gradient, compute_);
}

void CpuKernels::ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target,
                                   float weight, float* loss) const {
  const int outputs = chain.outputs();
  const auto seed = [&](int64_t first, int size, const float* output, float* gradient) {
    LoadTile(target + first * outputs, size, outputs, gradient);
    return ScaledDifference(output, outputs, size, 2 * weight, gradient);
  };
  *loss += weight * Backpropagate(chain, input, count, seed, nullptr, compute_);
}

}  // namespace inr::kernels
