#include "server/kernels/cpu/weight_pass.h"

#include <algorithm>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {

WeightPass::WeightPass(const ChainProgram& program, int64_t max_points, Compute compute)
    : program_(program), compute_(compute) {
  const int most_rows = compute.pool->threads() <= 4 ? 288 : 48;
  int64_t floats = 0;
  for (int index = 0; index <= program.last(); ++index) {
    if (program.node(index).saved_gradient == ChainProgram::kAbsent) continue;
    const Layer& layer = program.chain().layers[index];
    const auto step = static_cast<int>(RoundUp(CeilDiv(layer.outputs, CeilDiv(layer.outputs, most_rows)), 6));
    for (int row = 0; row < layer.outputs; row += step) {
      for (int column = 0; column < layer.inputs; column += kPanel) {
        blocks_.push_back({index, row, std::min(step, layer.outputs - row), column, floats});
        floats += blocks_.back().rows * kPanel;
      }
    }
  }
  thread_local Scratch scratch;
  sums_ = scratch.Reserve(floats + CeilDiv(max_points, kTile) * program.saved_floats());
  saved_ = sums_ + floats;
}

float* WeightPass::saved(int64_t point) const { return saved_ + point / kTile * program_.saved_floats(); }

void WeightPass::Add(int64_t points, bool last) {
  compute_.ParallelFor(std::ssize(blocks_), [&](int64_t block) { AddToBlock(blocks_[block], points, last); });
  first_ = false;
}

void WeightPass::AddToBlock(const Block& block, int64_t points, bool last) const {
  const Layer& layer = program_.chain().layers[block.layer];
  const int columns = std::min(kPanel, layer.inputs - block.first_column);
  const int stride = program_.Operand(kTile);
  const int64_t gradient = program_.node(block.layer).saved_gradient + block.first_row * stride;
  const int64_t values = program_.node(layer.wiring.source).saved_values + block.first_column * stride;
  ForEachTile(0, points, [&](int64_t point, int count) {
    MatMul({.m = block.rows,
            .n = static_cast<int>(RoundUp(columns, kRowPadding)),
            .k = program_.Operand(static_cast<int>(RoundUp(count, kPadding))),
            .a = saved(point) + gradient,
            .a_row_stride = stride,
            .a_column_stride = 1,
            .b = saved(point) + values,
            .b_row_stride = kPanel,
            .c = sums_ + block.sums,
            .c_row_stride = kPanel,
            .accumulate = point > 0 || !first_,
            .paired = program_.bfloat16(),
            .read_next = {
                {saved(point + kTile) + values, point + kTile < points ? static_cast<size_t>(kPanel * stride) : 0}}});
  });
  if (!last) return;
  AddRows(sums_ + block.sums, kPanel, block.rows, columns,
          layer.weight_gradient + block.first_row * layer.inputs + block.first_column, layer.inputs);
}

}  // namespace inr::kernels
