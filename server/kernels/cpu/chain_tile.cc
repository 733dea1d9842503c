#include "server/kernels/cpu/chain_tile.h"

#include <algorithm>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {

using Shape = ChainProgram::Shape;

ChainTile::ChainTile(const ChainProgram& program) : program_(program) {
  thread_local Scratch scratch;
  memory_ = scratch.Reserve(program.tile_floats());
}

const float* ChainTile::Forward(const float* input, int count, float* saved) {
  const Chain& chain = program_.chain();
  saved_ = saved;
  columns_ = static_cast<int>(RoundUp(count, kPadding));
  LoadTile(input, count, chain.inputs, Tile(program_.coordinates()));
  if (chain.grid) Encode(*chain.grid, kNoAxis, Values(Wiring::kInput));
  Finish(Wiring::kInput, {}, {Wiring::kNone});
  for (int index = 0; index <= program_.last(); ++index) {
    const Layer& layer = chain.layers[index];
    if (program_.node(index).affine != ChainProgram::kAbsent) ApplyWeights(layer, program_.node(index));
    Finish(index, layer.activation, layer.wiring);
  }
  return Values(program_.last());
}

void ChainTile::Encode(const Grid& grid, int slope_axis, float* features) const {
  for (const GridLevel& level : grid.levels) {
    GatherLevel(grid, level, input(), columns_, slope_axis, features);
    features += level.features * kTile;
  }
}

const float* ChainTile::Jacobian() {
  const Chain& chain = program_.chain();
  const int slope_floats = chain.grid ? chain.encoded() * kTile : 0;
  thread_local Scratch scratch;
  float* const slopes = scratch.Reserve(chain.inputs * (slope_floats + chain.outputs() * kTile));
  float* const jacobian = slopes + chain.inputs * slope_floats;
  for (int axis = 0; axis < chain.inputs && chain.grid; ++axis) Encode(*chain.grid, axis, slopes + axis * slope_floats);
  for (int output = 0; output < chain.outputs(); ++output) {
    std::fill_n(output_gradient(), chain.outputs() * kTile, 0.0F);
    std::fill_n(output_gradient() + output * kTile, kTile, 1.0F);
    const float* const gradient = Backward(nullptr);
    for (int axis = 0; axis < chain.inputs; ++axis) {
      float* const row = jacobian + (output * chain.inputs + axis) * kTile;
      if (chain.grid) {
        SumColumnProducts(gradient, slopes + axis * slope_floats, chain.encoded(), columns_, row);
      } else {
        std::copy_n(gradient + axis * kTile, columns_, row);
      }
    }
  }
  return jacobian;
}

AffineTile ChainTile::Affine(int index) const {
  if (float* const tile = Tile(program_.node(index).affine)) return {tile};
  const Layer& layer = program_.chain().layers[index];
  return {nullptr, Values(layer.wiring.source), layer.weight, layer.bias, layer.diagonal ? 0 : layer.inputs};
}

std::span<const float> ChainTile::Saved(int64_t offset, int rows) const {
  return {At(saved_, offset),
          offset == ChainProgram::kAbsent ? 0 : static_cast<size_t>(rows * program_.Operand(kTile))};
}

void ChainTile::ApplyWeights(const Layer& layer, const Node& node) {
  const Node& source = program_.node(layer.wiring.source);
  if (layer.diagonal) {
    return ScaleRows(Tile(source.values), layer.outputs, columns_, layer.weight, layer.bias, /*accumulate=*/false,
                     Tile(node.affine));
  }
  const bool paired = node.forward_weights != nullptr;
  const int depth = paired ? program_.Operand(layer.inputs) : layer.inputs;
  MatMul({.m = layer.outputs,
          .n = columns_,
          .k = depth,
          .a = paired ? node.forward_weights : layer.weight,
          .a_row_stride = depth,
          .a_column_stride = 1,
          .b = Tile(paired ? source.packed : source.values),
          .b_row_stride = kTile,
          .c = Tile(node.affine),
          .c_row_stride = kTile,
          .bias = layer.bias,
          .paired = paired,
          .written_next = Saved(node.saved_values, layer.outputs)});
}

void ChainTile::Finish(int index, const Activation& activation, const Wiring& wiring) {
  const Node& node = program_.node(index);
  const int rows = program_.width(index);
  float* const saved = At(saved_, node.saved_values);
  float* const by_point = saved != nullptr && program_.bfloat16() ? Tile(program_.spare()) : nullptr;
  if (activation.kind != Activation::Kind::kIdentity || wiring.addend != Wiring::kNone ||
      wiring.gate != Wiring::kNone || node.packed != ChainProgram::kAbsent || node.affine == ChainProgram::kAbsent) {
    Activate({.activation = activation,
              .coarse = program_.bfloat16(),
              .rows = rows,
              .columns = columns_,
              .affine = Affine(index),
              .addend = Values(wiring.addend),
              .gate = Values(wiring.gate),
              .values = Tile(node.values),
              .rows_paired = Tile(node.packed),
              .columns_paired = by_point});
  }
  if (saved == nullptr) return;
  const float* const from = by_point != nullptr ? by_point : Tile(node.values);
  for (int row = 0; row < rows; row += kPanel) {
    StoreTile(from + row * kTile, program_.Operand(columns_), std::min(kPanel, rows - row),
              saved + row * program_.Operand(kTile), kPanel);
  }
}

const float* ChainTile::Backward(float* slot) {
  for (int index = program_.last(); index >= 0; --index) {
    const Layer& layer = program_.chain().layers[index];
    const Node& node = program_.node(index);
    if (node.gradient == ChainProgram::kAbsent) continue;
    const bool paired = node.backward_weights != nullptr;
    float* const saved = At(saved_, node.saved_gradient);
    float* const result = paired ? Tile(program_.spare()) : saved != nullptr ? saved : Gradient(index);
    const bool passes_on = Gradient(layer.wiring.source) != nullptr;
    Descend({.activation = layer.activation,
             .coarse = program_.bfloat16(),
             .rows = layer.outputs,
             .columns = columns_,
             .gradient = Gradient(index),
             .affine = Affine(index),
             .gate = Values(layer.wiring.gate),
             .to_gate = {Gradient(layer.wiring.gate), node.adds_to_gate},
             .to_addend = {Gradient(layer.wiring.addend), node.adds_to_addend},
             .bias_sums = At(slot, node.bias_sums),
             .result = paired ? nullptr : result,
             .rows_paired = paired && passes_on ? result : nullptr,
             .columns_paired = paired ? saved : nullptr});
    if (node.weight_sums != ChainProgram::kAbsent) SumWeightGradient(layer, node, result, slot + node.weight_sums);
    if (passes_on) PassToSource(layer, node, result);
  }
  return program_.last() == Wiring::kInput ? output_gradient() : Gradient(Wiring::kInput);
}

void ChainTile::SumWeightGradient(const Layer& layer, const Node& node, const float* gradient, float* sums) {
  const float* const source = Values(layer.wiring.source);
  if (node.shape != Shape::kSmall) {
    return AddRowProducts(gradient, layer.outputs, source, layer.diagonal ? 0 : layer.inputs, columns_, sums);
  }
  const int stride = ChainProgram::SumsPerRow(layer, node.shape);
  float* const by_point = Tile(program_.spare());
  StoreTile(source, columns_, layer.inputs, by_point, stride);
  MatMul({.m = layer.outputs,
          .n = stride,
          .k = columns_,
          .a = gradient,
          .a_row_stride = kTile,
          .a_column_stride = 1,
          .b = by_point,
          .b_row_stride = stride,
          .c = sums,
          .c_row_stride = stride,
          .accumulate = true});
}

void ChainTile::PassToSource(const Layer& layer, const Node& node, const float* gradient) {
  float* const to = Gradient(layer.wiring.source);
  if (layer.diagonal)
    return ScaleRows(gradient, layer.outputs, columns_, layer.weight, nullptr, node.adds_to_source, to);
  const Node& source = program_.node(layer.wiring.source);
  const int gate = layer.wiring.source < 0 ? Wiring::kNone : program_.chain().layers[layer.wiring.source].wiring.gate;
  const auto whole = [&](const float* tile) { return std::span(tile, tile == nullptr ? 0 : layer.inputs * kTile); };
  const bool paired = node.backward_weights != nullptr;
  MatMul({.m = layer.inputs,
          .n = columns_,
          .k = paired ? program_.Operand(layer.outputs) : layer.outputs,
          .a = paired ? node.backward_weights : layer.weight,
          .a_row_stride = 1,
          .a_column_stride = paired ? ChainProgram::BackwardStride(layer) : layer.inputs,
          .b = gradient,
          .b_row_stride = kTile,
          .c = to,
          .c_row_stride = kTile,
          .accumulate = node.adds_to_source,
          .paired = paired,
          .read_next = {whole(Tile(source.affine)), whole(Values(gate))},
          .written_next = Saved(source.saved_gradient, layer.inputs)});
}

}  // namespace inr::kernels
