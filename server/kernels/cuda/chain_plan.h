// How a Chain is laid out for the GPU. Sizes and offsets are in 16 x 16 tiles.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "server/base/checked_size.h"
#include "server/kernels/chain.h"
#include "server/kernels/cuda/warp_tile.h"

namespace inr::kernels::INR_GPU {

// The kernels come in two forms. A short chain in which each layer is dense and reads only the one before it takes the
// sequential form, which has less code and smaller arguments. Any other takes the wired form.
inline constexpr int kMaxSequentialLayers = 18;
inline constexpr int kMaxLayers = 72;

// The features that a layer reads or writes, in the order of its tiles' columns. Paired ones are made neighbours, so
// that a pair is in one lane.
struct Columns {
  int count;
  int arity;

  constexpr int tiles() const { return CeilDiv(count, kTileSide); }
  constexpr int Feature(int column) const { return arity == 1 ? column : column % 2 * (count / 2) + column / 2; }
};

// Adds what AddRowSums has summed for the 16 outputs from `first` on.
INR_DEVICE void AddBiasGradients(Columns outputs, int first, const Tile& sums, float* gradient) {
  INR_UNROLL for (int e = 0; e < kTileShare / 2; e += 2) {
    const int out = first + RowOf(e);
    if (out < outputs.count && ColumnOf(e) == 0) AtomicAdd<1>(gradient + outputs.Feature(out), &sums.v[e]);
  }
}

struct LayerPlan {
  Layer layer;
  Columns in;
  Columns out;
  // Float16 is too coarse for coordinates. A narrow source is given three times over, this many columns apart, as high
  // and low parts against the weights' high and low parts, which gives nearly float32. 0 if it is given once.
  int split;
  int weights;  // Among the packed weights: out x depth in float16, then in x out in bfloat16.
  int biases;   // Among the padded biases.
  // Among what each 16 points leave for the weight gradients, transposed.
  int saved_source;
  int saved_gradient;
  int slopes;  // Among what each 16 points keep between their forward and backward passes.

  // The tiles of the source going forward.
  constexpr int depth() const { return split == kTileSide ? 3 : in.tiles(); }
  // Whether only the tiles on the diagonal exist. Other diagonal layers are packed as dense ones.
  constexpr bool banded() const { return layer.diagonal && split == 0 && in.arity == out.arity; }
  constexpr int forward_tiles() const { return out.tiles() * (banded() ? 1 : depth()); }
  constexpr int backward_tiles() const { return out.tiles() * (banded() ? 1 : in.tiles()); }
  constexpr bool gated() const { return layer.wiring.gate != Wiring::kNone; }
  constexpr bool learns() const { return layer.weight_gradient != nullptr || layer.bias_gradient != nullptr; }
  constexpr bool has_slopes() const { return layer.activation.kind != Activation::Kind::kIdentity || gated(); }
  // For each output tile: the Jacobian's diagonal, the rest of it for pairs, and the output before a gate.
  constexpr int slopes_per_tile() const { return has_slopes() ? out.arity + (gated() ? 1 : 0) : 0; }

  // Where a weight is in the layer's array, or -1 for a zero off the diagonal.
  constexpr int WeightIndex(int out_column, int in_column) const {
    const int output = out.Feature(out_column), input = in.Feature(in_column);
    return !layer.diagonal ? output * in.count + input : output == input ? output : -1;
  }
};

// A relay is a place in a block's scratch slot, in float32. It carries a layer's output to the readers that cannot take
// it from shared memory, and then the sum of their gradients back. Outside that span of layers it serves others.
struct Relay {
  static constexpr int kTilesPerTile = sizeof(Tile) / sizeof(PackedTile);
  int offset = -1;
  bool opens = false;  // Whether this reader's gradient is the sum's first term.

  constexpr bool exists() const { return offset >= 0; }
};

struct Wires {
  Relay source;  // The chain's input needs no offset: it stays where it is, and its gradient is summed where it goes.
  Relay addend;
  Relay gate;
  Relay output;
  int saved_output = -1;  // If the layer is a source.
};

template <bool kWired>
struct LayersPlan {
  int count = 0;
  int lowest = 0;  // The first layer that a gradient must reach, or Wiring::kInput.
  LayerPlan at[kWired ? kMaxLayers : kMaxSequentialLayers];
  Wires wires[kWired ? kMaxLayers : 1];  // Unused in the sequential form.

  int weight_tiles = 0;
  int bias_tiles = 0;
  int saved_tiles = 0;
  int widest_tiles = 0;
  // For each 16 points, a block's slot holds their relays, then their slopes.
  int relay_tiles = 0;
  int slope_tiles = 0;

  PackedTile* weights;
  float* biases;
  PackedTile* saved;
  PackedTile* slots;

  constexpr int slot_tiles(bool backward) const { return relay_tiles + (backward ? slope_tiles : 0); }
};

inline bool IsSequential(const Chain& chain) {
  int previous = Wiring::kInput;
  for (const Layer& layer : chain.layers) {
    const auto [source, addend, gate] = layer.wiring;
    if (layer.diagonal || source != previous++ || addend != Wiring::kNone || gate != Wiring::kNone) return false;
  }
  return chain.layers.size() <= kMaxSequentialLayers;
}

// Whether each addend and gate has its columns in the order of the layer that reads it.
inline bool ColumnsLineUp(const Chain& chain) {
  return std::ranges::all_of(chain.layers, [&](const Layer& layer) {
    const auto lines_up = [&](int other) {
      return other == Wiring::kNone || chain.layers[other].activation.arity() == layer.activation.arity();
    };
    return lines_up(layer.wiring.addend) && lines_up(layer.wiring.gate);
  });
}

// Follows the backward pass, in which a relay is taken by a layer's last reader and freed by the layer.
inline void PlanRelays(LayersPlan<true>& plan) {
  std::vector<int> free;
  bool input_opened = false;
  const auto connect = [&](int other) -> Relay {
    if (other == Wiring::kNone) return {};
    if (other == Wiring::kInput) return {.opens = !std::exchange(input_opened, true)};
    Relay& output = plan.wires[other].output;
    if (output.exists()) return output;
    if (free.empty()) {
      free.push_back(plan.relay_tiles);
      plan.relay_tiles += plan.widest_tiles * Relay::kTilesPerTile;
    }
    output.offset = free.back();
    free.pop_back();
    return {output.offset, true};
  };
  for (int index = plan.count - 1; index >= 0; --index) {
    const Wiring wiring = plan.at[index].layer.wiring;
    Wires& wires = plan.wires[index];
    wires.gate = connect(wiring.gate);
    wires.addend = connect(wiring.addend);
    if (index == 0 || wiring.source != index - 1 || plan.at[index].split > 0) wires.source = connect(wiring.source);
    if (wiring.source != Wiring::kInput) plan.wires[wiring.source].saved_output = plan.at[index].saved_source;
    if (wires.output.exists()) free.push_back(wires.output.offset);
  }
}

// A few coordinates fit into one tile three times.
inline bool ReadsCoordinates(const Chain& chain) { return !chain.grid && 3 * chain.inputs <= kTileSide; }

// The chain fits the form.
template <bool kWired>
LayersPlan<kWired> PlanLayers(const Chain& chain, bool input_gradient = false) {
  LayersPlan<kWired> plan{};
  const auto take = [](int& total, int tiles) { return std::exchange(total, total + tiles); };
  for (const Layer& layer : chain.layers) {
    const int source = layer.wiring.source;
    LayerPlan& added = plan.at[plan.count];
    added.layer = layer;
    added.in = source == Wiring::kInput ? Columns{chain.encoded(), 1} : plan.at[source].out;
    added.out = {layer.outputs, layer.activation.arity()};
    // Other narrow sources, such as the coordinates' squares, take three tiles.
    const bool shares_tile = source == Wiring::kInput && ReadsCoordinates(chain);
    added.split = shares_tile ? chain.inputs : kWired && added.in.tiles() == 1 ? kTileSide : 0;
    added.weights = take(plan.weight_tiles, added.forward_tiles() + added.backward_tiles());
    added.biases = take(plan.bias_tiles, added.out.tiles());
    int first_reader = 0;
    while (plan.at[first_reader].layer.wiring.source != source) ++first_reader;
    added.saved_source =
        first_reader < plan.count ? plan.at[first_reader].saved_source : take(plan.saved_tiles, added.in.tiles());
    added.saved_gradient = take(plan.saved_tiles, added.out.tiles());
    added.slopes = take(plan.slope_tiles, added.out.tiles() * added.slopes_per_tile());
    plan.widest_tiles = std::max({plan.widest_tiles, added.depth(), added.out.tiles()});
    ++plan.count;
  }
  while (plan.lowest < plan.count && !plan.at[plan.lowest].learns()) ++plan.lowest;
  if (chain.grid || input_gradient) plan.lowest = Wiring::kInput;
  if constexpr (kWired) PlanRelays(plan);
  return plan;
}

}  // namespace inr::kernels::INR_GPU
