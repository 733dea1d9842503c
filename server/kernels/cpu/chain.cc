// Spreads a Chain's tiles over the compute pool.
//
// Backpropagation takes the points a pass at a time. First each task runs its tiles through the layers, summing their
// gradients in a slot of its own. Then GridPass adds to the grids, and WeightPass to the wide layers. No sum depends on
// which thread runs what.
#include <algorithm>
#include <numeric>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/chain_tile.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/cpu/grid_pass.h"
#include "server/kernels/cpu/tile.h"
#include "server/kernels/cpu/weight_pass.h"

namespace inr::kernels {
namespace {

constexpr int64_t kMaxTasksPerPass = 32;

// Sets a tile's output gradient from its output, and returns its share of the loss.
using Seed = absl::FunctionRef<float(int64_t first, int count, const float* output, float* gradient)>;

int64_t LiveCount(const Chain& chain, int64_t count) {
  return chain.live_points == nullptr ? count : std::min<int64_t>(count, *chain.live_points);
}

void AddSlotToGradients(const ChainProgram& program, const float* slot) {
  for (int index = 0; index <= program.last(); ++index) {
    const Layer& layer = program.chain().layers[index];
    const ChainProgram::Node& node = program.node(index);
    if (node.bias_sums != ChainProgram::kAbsent)
      AddRows(slot + node.bias_sums, 0, 1, layer.outputs, layer.bias_gradient, 0);
    if (node.weight_sums == ChainProgram::kAbsent) continue;
    const int columns = layer.diagonal ? 1 : layer.inputs;
    AddRows(slot + node.weight_sums, ChainProgram::SumsPerRow(layer, node.shape), layer.outputs, columns,
            layer.weight_gradient, columns);
  }
}

double Backpropagate(const Chain& chain, const float* input, int64_t count, Seed seed, float* input_gradient,
                     Compute compute) {
  count = LiveCount(chain, count);
  if (count == 0) return 0;
  const ChainProgram program(chain, input_gradient != nullptr ? ChainProgram::Purpose::kAllGradients
                                                              : ChainProgram::Purpose::kParameterGradients);
  const int64_t task_points = std::max<int64_t>(program.points_per_task() / 2 / kTile, 1) * kTile;
  const int64_t slots = std::min(kMaxTasksPerPass, CeilDiv(count, task_points));
  const int64_t slot_floats = program.slot_floats();
  thread_local Scratch scratch;
  float* const sums = scratch.Reserve(slots * slot_floats);
  std::vector<double> losses(slots);
  std::optional<GridPass> grid;
  if (chain.grid) grid.emplace(*chain.grid, slots * task_points);
  WeightPass weights(program, slots * task_points, compute);

  for (int64_t pass = 0; pass < count; pass += slots * task_points) {
    const int64_t points = std::min(slots * task_points, count - pass);
    compute.ParallelFor(CeilDiv(points, task_points), [&](int64_t slot) {
      float* slot_sums = sums + slot * slot_floats;
      if (pass == 0) std::fill_n(slot_sums, slot_floats, 0.0F);
      ChainTile tile(program);
      double loss = 0;
      ForEachTile(slot * task_points, std::min(points, (slot + 1) * task_points), [&](int64_t point, int size) {
        const int64_t first_input = (pass + point) * chain.inputs;
        loss += seed(pass + point, size, tile.Forward(input + first_input, size, weights.saved(point)),
                     tile.output_gradient());
        const float* encoded_gradient = tile.Backward(slot_sums);
        if (grid) grid->Keep(point, size, tile.input(), encoded_gradient);
        if (input_gradient != nullptr)
          StoreTile(encoded_gradient, size, chain.inputs, input_gradient + first_input, chain.inputs);
      });
      losses[slot] += loss;
    });
    if (grid) grid->Scatter(points, compute);
    weights.Add(points, /*last=*/pass + points == count);
  }

  constexpr int64_t kFloatsPerTask = 8192;
  compute.ParallelFor(CeilDiv(slot_floats, kFloatsPerTask), [&](int64_t task) {
    float* const to = sums + task * kFloatsPerTask;
    AddRows(to + slot_floats, slot_floats, slots - 1, std::min(kFloatsPerTask, slot_floats - task * kFloatsPerTask), to,
            0);
  });
  AddSlotToGradients(program, sums);
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace

void CpuKernels::ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const {
  count = LiveCount(chain, count);
  const ChainProgram program(chain, ChainProgram::Purpose::kForward);
  const int64_t task_points = program.points_per_task();
  compute_.ParallelFor(CeilDiv(count, task_points), [&](int64_t task) {
    const int64_t first = task * task_points;
    program.Forward(input + first * chain.inputs, std::min(task_points, count - first),
                    output + first * chain.outputs());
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
    const int skipped = chain.unreported * kTile;
    ScaledDifference(output, chain.unreported, size, 2 * weight, gradient);
    return ScaledDifference(output + skipped, outputs - chain.unreported, size, 2 * weight, gradient + skipped);
  };
  *loss += weight * Backpropagate(chain, input, count, seed, nullptr, compute_);
}

}  // namespace inr::kernels
