// How a Chain is laid out for the GPU. Sizes and offsets are in 16 x 16 tiles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "server/base/checked_size.h"
#include "server/kernels/chain.h"
#include "server/kernels/cuda/grid_lookup.h"
#include "server/kernels/cuda/warp_tile.h"

namespace inr::kernels::INR_GPU {

inline constexpr int kMaxLayers = 18;
// A warp takes two tiles' rows of points at a time, a point per lane.
inline constexpr int kHalves = kWarpLanes / kTileSide;

// The features that a layer reads or writes, in the order of its tiles' columns. Paired ones are made neighbours, so
// that a pair is in one lane.
struct Columns {
  int count;
  int arity;

  constexpr int tiles() const { return CeilDiv(count, kTileSide); }
  constexpr int Feature(int column) const { return arity == 1 ? column : column % 2 * (count / 2) + column / 2; }
};

struct LayerPlan {
  Layer layer;
  Columns in;
  Columns out;
  int weights;  // Among the packed weights: out x in in float16, then in x out in bfloat16.
  int biases;   // Among the padded biases.
  int saved;    // Among what each 16 points leave for the weight gradients: the input, then the gradient, transposed.
  int slopes;   // Among what a warp keeps between its forward and backward passes.

  constexpr int weight_tiles() const { return in.tiles() * out.tiles(); }
  constexpr bool has_slopes() const {
    return layer.activation.kind != Activation::Kind::kIdentity || layer.gate != nullptr;
  }
  // For each output tile: the Jacobian's diagonal, the rest of it for pairs, and the ungated output if a gate learns.
  constexpr int slopes_per_tile() const {
    return has_slopes() ? out.arity + (layer.gate_gradient != nullptr ? 1 : 0) : 0;
  }
};

struct LayersPlan {
  int count = 0;
  LayerPlan at[kMaxLayers];
  // Float16 is too coarse for coordinates. A few fit into one tile three times over, as high and low parts against the
  // weights' high and low parts, which gives nearly float32.
  bool split_input;

  int weight_tiles = 0;
  int bias_tiles = 0;
  int saved_tiles = 0;
  int slope_tiles = 0;
  int widest_tiles = 0;

  PackedTile* weights;
  float* biases;
  PackedTile* saved;
  PackedTile* slopes;
};

// The chain has at most kMaxLayers and kMaxLevels.
inline LayersPlan PlanLayers(const Chain& chain) {
  LayersPlan plan{.split_input = !chain.grid && 3 * chain.inputs <= kTileSide};
  Columns in{chain.encoded(), 1};
  for (const Layer& layer : chain.layers) {
    const Columns out{layer.outputs, layer.activation.arity()};
    const LayerPlan& added = plan.at[plan.count++] = {
        layer, in, out, plan.weight_tiles, plan.bias_tiles, plan.saved_tiles, plan.slope_tiles};
    plan.weight_tiles += 2 * added.weight_tiles();
    plan.bias_tiles += out.tiles();
    plan.saved_tiles += in.tiles() + out.tiles();
    plan.slope_tiles += kHalves * out.tiles() * added.slopes_per_tile();
    plan.widest_tiles = std::max({plan.widest_tiles, in.tiles(), out.tiles()});
    in = out;
  }
  return plan;
}

inline GridArgs PlanGrid(const Chain& chain) {
  GridArgs args{};
  if (!chain.grid) return args;
  args.dimensions = chain.grid->dimensions;
  args.interpolation = chain.grid->interpolation;
  for (const GridLevel& level : chain.grid->levels) args.levels[args.level_count++] = level;
  return args;
}

// The points of one launch, and what becomes of the output. Arrays are indexed from point 0.
struct ChainPoints {
  int64_t first;
  int64_t end;
  const float* input;
  float* output = nullptr;
  // For a backward pass: the output's gradient or, if there is a `loss`, its target.
  const float* seed = nullptr;
  float* loss = nullptr;
  float loss_weight = 0;
  float* input_gradient = nullptr;

  // The gradient of the output `value` at `index`. Adds to `squares` if there is a loss.
  INR_DEVICE float Seed(int64_t index, float value, float& squares) const {
    if (loss == nullptr) return seed[index];
    const float difference = value - seed[index];
    squares += difference * difference;
    return 2 * loss_weight * difference;
  }

  // Called by all lanes together.
  INR_DEVICE void AddLoss(float squares) const {
    if (loss == nullptr) return;
    const float sum = WarpSum(squares) * loss_weight;
    if (Lane() == 0) AtomicAdd<1>(loss, &sum);
  }
};

}  // namespace inr::kernels::INR_GPU
