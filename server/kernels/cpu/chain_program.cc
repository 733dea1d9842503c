#include "server/kernels/cpu/chain_program.h"

#include <algorithm>
#include <utility>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/chain_tile.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {
namespace {

ChainProgram::Shape ShapeOf(const Layer& layer) {
  const int narrower = std::min(layer.inputs, layer.outputs);
  if (layer.diagonal) return ChainProgram::Shape::kDiagonal;
  if (narrower <= kMostThinInputs) return ChainProgram::Shape::kThin;
  return narrower >= 16 && layer.inputs * layer.outputs >= 4096 ? ChainProgram::Shape::kWide
                                                                : ChainProgram::Shape::kSmall;
}

}  // namespace

// Hands out tiles, and takes them back. The last one back is the first out again, while it is still in cache.
class ChainProgram::TileMemory {
 public:
  int64_t Take(int rows) {
    const auto fits = [&](const Tile& tile) { return tile.free && tile.rows == rows; };
    auto found = std::ranges::find_if(tiles_.rbegin(), tiles_.rend(), fits);
    if (found == tiles_.rend()) {
      tiles_.push_back({std::exchange(floats_, floats_ + rows * kTile), rows});
      found = tiles_.rbegin();
    }
    found->free = false;
    return found->offset;
  }

  void Release(int64_t offset) {
    const auto found = std::ranges::find(tiles_, offset, &Tile::offset);
    if (found == tiles_.end()) return;
    found->free = true;
    std::rotate(found, found + 1, tiles_.end());
  }

  int64_t floats() const { return floats_; }

 private:
  struct Tile {
    int64_t offset;
    int rows;
    bool free = false;
  };
  std::vector<Tile> tiles_;
  int64_t floats_ = 0;
};

ChainProgram::ChainProgram(Chain chain, Purpose purpose)
    : chain_(std::move(chain)), purpose_(purpose), nodes_(chain_.layers.size() + 1) {
  // For each node, whether it needs a gradient.
  std::vector<bool> learns(nodes_.size());
  learns[0] = purpose == Purpose::kAllGradients || (backward() && chain_.grid);
  // In multiply-adds. Reading a level costs about as much as 300.
  int64_t cost = chain_.grid ? 300 * std::ssize(chain_.grid->levels) : 1;
  int widest = chain_.encoded();
  for (int index = 0; index <= last(); ++index) {
    const Layer& layer = chain_.layers[index];
    at(index).shape = ShapeOf(layer);
    if (node(index).shape == Shape::kWide) bfloat16_ = chain_.bfloat16 && HasBfloat16();
    bool learning = layer.weight_gradient != nullptr || layer.bias_gradient != nullptr;
    for (int other = Wiring::kInput; other < index; ++other) learning |= layer.wiring.reads(other) && learns[other + 1];
    learns[index + 1] = backward() && learning;
    cost += layer.outputs * (layer.diagonal ? 1 : layer.inputs);
    widest = std::max(widest, layer.outputs);
  }
  points_per_task_ = std::clamp<int64_t>((int64_t{1} << 22) / cost / kTile, 1, 32) * kTile;

  TileMemory memory;
  memory.Take(chain_.inputs);
  if (backward()) spare_ = memory.Take(static_cast<int>(RoundUp(widest, kRowPadding)));
  PlaceForward(learns, memory);
  if (backward()) PlaceBackward(learns, memory);
  tile_floats_ = memory.floats();
  if (bfloat16_) PackWeights();
}

bool ChainProgram::ReadsAffine(int index, const std::vector<bool>& learns) const {
  const Layer& layer = chain_.layers[index];
  return learns[index + 1] &&
         (layer.activation.kind != Activation::Kind::kIdentity || layer.wiring.gate != Wiring::kNone);
}

void ChainProgram::PlaceForward(const std::vector<bool>& learns, TileMemory& memory) {
  // For each node, the tiles that are free once it has run.
  std::vector<std::vector<int64_t>> released(nodes_.size());
  for (int index = Wiring::kInput; index <= last(); ++index) {
    bool needs_values = index == last();
    bool keeps_values = needs_values;
    bool needs_packed = false;
    bool saves_values = false;
    int last_reader = index;
    for (int reader = index + 1; reader <= last(); ++reader) {
      const Layer& layer = chain_.layers[reader];
      if (!layer.wiring.reads(index)) continue;
      last_reader = reader;
      const bool is_source = layer.wiring.source == index;
      const bool is_wide_source = is_source && node(reader).shape == Shape::kWide;
      const bool sums_weights = layer.weight_gradient != nullptr;
      needs_packed |= is_wide_source && bfloat16_;
      needs_values |= layer.wiring.gate == index || layer.wiring.addend == index || !(is_wide_source && bfloat16_);
      keeps_values |= (layer.wiring.gate == index && learns[reader + 1]) ||
                      (is_source && !is_wide_source && (sums_weights || ReadsAffine(reader, learns)));
      saves_values |= is_wide_source && sums_weights;
    }

    Node& placed = at(index);
    bool keeps_affine = false;
    if (index == Wiring::kInput) {
      placed.affine = chain_.grid ? memory.Take(width(index)) : coordinates();
      keeps_values |= !chain_.grid;
      needs_values = true;
    } else {
      const Layer& layer = chain_.layers[index];
      keeps_affine = ReadsAffine(index, learns);
      const bool is_cheap = (layer.diagonal || layer.inputs <= kMostThinInputs) &&
                            !(keeps_affine && layer.wiring.addend != Wiring::kNone);
      if (!is_cheap) placed.affine = memory.Take(layer.outputs);
    }
    if (needs_values)
      placed.values = keeps_affine || placed.affine == kAbsent ? memory.Take(width(index)) : placed.affine;
    if (needs_packed) placed.packed = memory.Take(Operand(width(index)));
    if (saves_values) {
      placed.saved_values =
          std::exchange(saved_floats_, saved_floats_ + RoundUp(width(index), kPanel) * Operand(kTile));
    }

    if (!keeps_affine && !needs_values) released[index + 1].push_back(placed.affine);
    if (!keeps_values) released[last_reader + 1].push_back(placed.values);
    released[last_reader + 1].push_back(placed.packed);
    for (const int64_t tile : released[index + 1]) memory.Release(tile);
  }
}

void ChainProgram::PlaceBackward(const std::vector<bool>& learns, TileMemory& memory) {
  output_gradient_ = memory.Take(width(last()));
  if (last() >= 0 && learns.back()) at(last()).gradient = output_gradient_;
  // Returns whether the operand has a gradient already.
  const auto reach = [&](int operand) {
    if (operand == Wiring::kNone || !learns[operand + 1]) return false;
    if (node(operand).gradient != kAbsent) return true;
    at(operand).gradient = memory.Take(width(operand));
    return false;
  };
  for (int index = last(); index >= 0; --index) {
    const Layer& layer = chain_.layers[index];
    Node& placed = at(index);
    if (placed.gradient == kAbsent) continue;
    placed.adds_to_gate = reach(layer.wiring.gate);
    placed.adds_to_addend = reach(layer.wiring.addend);
    // A wide layer's product reads a copy of its gradient, and so may overwrite it.
    const bool copied = placed.shape == Shape::kWide && (bfloat16_ || layer.weight_gradient != nullptr);
    if (copied) memory.Release(placed.gradient);
    placed.adds_to_source = reach(layer.wiring.source);
    if (!copied) memory.Release(placed.gradient);

    const auto take_sums = [&](int64_t floats) {
      return std::exchange(slot_floats_, slot_floats_ + RoundUp(floats, kRowPadding));
    };
    if (layer.bias_gradient != nullptr) placed.bias_sums = take_sums(layer.outputs);
    if (layer.weight_gradient == nullptr) continue;
    if (placed.shape == Shape::kWide) {
      placed.saved_gradient = std::exchange(saved_floats_, saved_floats_ + layer.outputs * Operand(kTile));
    } else {
      placed.weight_sums = take_sums(layer.outputs * SumsPerRow(layer, placed.shape));
    }
  }
}

void ChainProgram::PackWeights() {
  const auto forward_floats = [&](const Layer& layer) { return layer.outputs * Operand(layer.inputs); };
  const auto backward_floats = [&](const Layer& layer) {
    return backward() ? Operand(layer.outputs) * BackwardStride(layer) : 0;
  };
  int64_t floats = 0;
  for (int index = 0; index <= last(); ++index) {
    if (node(index).shape == Shape::kWide)
      floats += forward_floats(chain_.layers[index]) + backward_floats(chain_.layers[index]);
  }
  float* next = packed_weights_.Reserve(floats);
  for (int index = 0; index <= last(); ++index) {
    if (node(index).shape != Shape::kWide) continue;
    const Layer& layer = chain_.layers[index];
    const int columns = Operand(layer.inputs);
    at(index).forward_weights = next;
    for (int row = 0; row < layer.outputs; ++row, next += columns) {
      const float* weights = layer.weight + row * layer.inputs;
      PackPairs({weights, weights + columns}, {weights + columns, weights + layer.inputs}, next);
    }
    if (!backward()) continue;
    const int rows = Operand(layer.outputs);
    const auto row_of = [&](int row) {
      return std::span(layer.weight + row * layer.inputs, row < layer.outputs ? layer.inputs : 0);
    };
    at(index).backward_weights = next;
    for (int row = 0; row < rows; ++row, next += BackwardStride(layer))
      PackPairs(row_of(row), row_of(row + rows), next);
  }
}

int ChainProgram::SumsPerRow(const Layer& layer, Shape shape) {
  if (shape == Shape::kDiagonal) return 1;
  return shape == Shape::kThin ? layer.inputs : static_cast<int>(RoundUp(layer.inputs, kRowPadding));
}

void ChainProgram::Forward(const float* input, int64_t count, float* output) const {
  ChainTile tile(*this);
  const int outputs = chain_.outputs();
  ForEachTile(0, count, [&](int64_t point, int size) {
    StoreTile(tile.Forward(input + point * chain_.inputs, size, nullptr), size, outputs, output + point * outputs,
              outputs);
  });
}

void ChainProgram::Differentiate(const float* input, int64_t count, float* output, float* jacobian) const {
  ChainTile tile(*this);
  const int outputs = chain_.outputs();
  const int slopes = outputs * chain_.inputs;
  ForEachTile(0, count, [&](int64_t point, int size) {
    StoreTile(tile.Forward(input + point * chain_.inputs, size, nullptr), size, outputs, output + point * outputs,
              outputs);
    StoreTile(tile.Jacobian(), size, slopes, jacobian + point * slopes, slopes);
  });
}

}  // namespace inr::kernels
