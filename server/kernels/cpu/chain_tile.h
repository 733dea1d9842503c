#pragma once

#include <cstdint>
#include <span>

#include "server/kernels/cpu/chain_program.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {

// Runs a Chain on one tile of points at a time, in the calling thread's scratch memory. One instance per thread.
class ChainTile {
 public:
  explicit ChainTile(const ChainProgram& program);

  // Runs `count` points, and returns the output tile. `saved` is this tile's place in a WeightPass, or null if the
  // program saves nothing.
  const float* Forward(const float* input, int count, float* saved);

  // The input tile of the last Forward.
  const float* input() const { return Tile(program_.coordinates()); }
  // The tile that the caller fills with the output's gradient before Backward, with zeros in its padding.
  float* output_gradient() const { return Tile(program_.output_gradient()); }

  // Adds to the sums in `slot`. Returns the gradient of the input after the grid, or null if it needs none.
  const float* Backward(float* slot);

  // After Forward, for a program of all gradients that trains nothing: a tile with the derivative of each output by
  // each input, those of the first output first.
  const float* Jacobian();

 private:
  using Node = ChainProgram::Node;

  static float* At(float* base, int64_t offset) { return offset == ChainProgram::kAbsent ? nullptr : base + offset; }
  float* Tile(int64_t offset) const { return At(memory_, offset); }
  // Of an operand, or null if there is none.
  float* Values(int index) const { return index == Wiring::kNone ? nullptr : Tile(program_.node(index).values); }
  float* Gradient(int index) const { return index == Wiring::kNone ? nullptr : Tile(program_.node(index).gradient); }

  AffineTile Affine(int index) const;
  std::span<const float> Saved(int64_t offset, int rows) const;

  void Encode(const Grid& grid, int slope_axis, float* features) const;
  void ApplyWeights(const Layer& layer, const Node& node);
  // Turns a node's affine tile into every form that is read later.
  void Finish(int index, const Activation& activation, const Wiring& wiring);
  // `gradient` is that of the layer's affine map.
  void SumWeightGradient(const Layer& layer, const Node& node, const float* gradient, float* sums);
  void PassToSource(const Layer& layer, const Node& node, const float* gradient);

  const ChainProgram& program_;
  float* memory_;
  float* saved_ = nullptr;
  int columns_ = 0;  // The points, and the padding after them.
};

}  // namespace inr::kernels
