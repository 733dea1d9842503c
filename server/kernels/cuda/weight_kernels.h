// The kernels before and after ChainKernel: from the float32 master weights to tiles, and from tiles to their
// gradients.
#pragma once

#include <cstdint>

#include "server/base/checked_size.h"
#include "server/kernels/cuda/chain_plan.h"
#include "server/kernels/cuda/chain_points.h"

namespace inr::kernels::INR_GPU {

// A warp per tile of weights.
template <bool kWired>
struct PackWeightsKernel {
  static constexpr int kMaxThreads = 4 * kWarpLanes;
  LayersPlan<kWired> layers;

  INR_DEVICE void operator()() const {
    const int tile = static_cast<int>(ThreadInGrid() / kWarpLanes);
    if (tile >= layers.weight_tiles) return;
    int index = layers.count - 1;
    while (layers.at[index].weights > tile) --index;
    const LayerPlan& plan = layers.at[index];
    const bool forward = tile - plan.weights < plan.forward_tiles();
    const int within = tile - plan.weights - (forward ? 0 : plan.forward_tiles());
    const int depth = plan.banded() ? 1 : forward ? plan.depth() : plan.out.tiles();
    const int first_row = within / depth * kTileSide;
    const int first_column = plan.banded() ? first_row : within % depth * kTileSide;
    const bool split = forward && plan.split > 0;

    Tile weights = {};
    INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
      const int out = forward ? first_row + RowOf(e) : first_column + ColumnOf(e);
      const int column = forward ? first_column + ColumnOf(e) : first_row + RowOf(e);
      const int copy = split ? column / plan.split : 0;
      const int in = column - copy * plan.split;
      if (out >= plan.out.count || in >= plan.in.count || copy > 2) continue;
      const int at = plan.WeightIndex(out, in);
      if (at >= 0) weights.v[e] = copy == 2 ? LowPart(plan.layer.weight[at]) : plan.layer.weight[at];
    }
    layers.weights[tile * kWarpLanes + Lane()] = AsRight(forward ? Pack<kHalf>(weights) : Pack<kBfloat>(weights));

    if (!forward || within % depth > 0 || Lane() >= kTileSide) return;
    const int out = first_row + Lane();
    const bool has_bias = plan.layer.bias != nullptr && out < plan.out.count;
    layers.biases[plan.biases * kTileSide + out] = has_bias ? plan.layer.bias[plan.out.Feature(out)] : 0;
  }
};

// Each warp sums one block of one layer's gradient over a slice of the points.
template <bool kWired>
struct WeightGradientKernel {
  static constexpr int kMaxThreads = 4 * kWarpLanes;
  static constexpr int kBlockTiles = 4;
  LayersPlan<kWired> layers;
  int blocks;  // Of all layers.
  int slices;
  Pass pass;

  static constexpr int BlocksAcross(Columns columns) { return CeilDiv(columns.tiles(), kBlockTiles); }
  static constexpr bool Banded(const LayerPlan& plan) { return kWired && plan.banded(); }
  static constexpr int BlocksPerRow(const LayerPlan& plan) { return Banded(plan) ? 1 : BlocksAcross(plan.in); }
  static constexpr int BlocksOf(const LayerPlan& plan) {
    return plan.learns() ? BlocksPerRow(plan) * BlocksAcross(plan.out) : 0;
  }

  INR_DEVICE void operator()() const {
    const int warp = static_cast<int>(ThreadInGrid() / kWarpLanes);
    const int strips = (pass.LivePoints() + kTileSide - 1) / kTileSide;
    if (warp >= blocks * slices || warp / blocks >= strips) return;
    int index = 0;
    int block = warp % blocks;
    while (block >= BlocksOf(layers.at[index])) block -= BlocksOf(layers.at[index++]);
    const LayerPlan& plan = layers.at[index];
    const int first_out = block / BlocksPerRow(plan) * kBlockTiles;
    const int first_in = Banded(plan) ? first_out : block % BlocksPerRow(plan) * kBlockTiles;
    const int outs = plan.out.tiles() - first_out;
    const int ins = plan.in.tiles() - first_in;
    const bool sums_bias = block % BlocksPerRow(plan) == 0 && plan.layer.bias_gradient != nullptr;

    Tile sums[kBlockTiles][kBlockTiles] = {};
    Tile bias_sums[kBlockTiles] = {};
    struct Operands {
      PackedTile x[kBlockTiles], gradient[kBlockTiles];
    };
    const PackedTile* sources = layers.saved + (plan.saved_source + first_in) * kWarpLanes + Lane();
    const PackedTile* gradients = layers.saved + (plan.saved_gradient + first_out) * kWarpLanes + Lane();
    const auto read = [&](int strip, Operands& to) {
      const int64_t offset = int64_t{strip} * (layers.saved_tiles * kWarpLanes);
      const PackedTile* x = sources + offset;
      const PackedTile* gradient = gradients + offset;
      INR_UNROLL for (int i = 0; i < kBlockTiles; ++i) {
        if (strip < strips && i < ins) to.x[i] = x[i * kWarpLanes];
        if (strip < strips && i < outs) to.gradient[i] = gradient[i * kWarpLanes];
      }
    };
    const auto add = [&](const Operands& from) {
      INR_UNROLL for (int o = 0; o < kBlockTiles; ++o) {
        AddRowSums(from.gradient[o], bias_sums[o]);
        INR_UNROLL for (int i = 0; i < kBlockTiles; ++i) MultiplyAdd<kBfloat>(from.gradient[o], from.x[i], sums[o][i]);
      }
    };
    // One strip is on its way while the other is multiplied.
    Operands even = {}, odd = {};
    read(warp / blocks, even);
    for (int strip = warp / blocks; strip < strips; strip += 2 * slices) {
      read(strip + slices, odd);
      add(even);
      read(strip + 2 * slices, even);
      if (strip + slices < strips) add(odd);
    }

    INR_UNROLL for (int o = 0; o < kBlockTiles; ++o) {
      const int row = (first_out + o) * kTileSide;
      if (sums_bias) AddBiasGradients(plan.out, row, bias_sums[o], plan.layer.bias_gradient);
      INR_UNROLL for (int i = 0; i < kBlockTiles; ++i) {
        if (o < outs && i < ins) AddWeightGradients(plan, row, (first_in + i) * kTileSide, sums[o][i]);
      }
    }
  }

  static INR_DEVICE void AddWeightGradients(const LayerPlan& plan, int row, int column, const Tile& sums) {
    float* gradient = plan.layer.weight_gradient;
    if (gradient == nullptr) return;
    if (!plan.layer.diagonal && plan.in.arity == 1 && plan.out.arity == 1)
      return RowMajor(gradient, plan.in.count).Add(row, plan.out.count, column, sums);
    INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
      const int out = row + RowOf(e), in = column + ColumnOf(e);
      const int at = out < plan.out.count && in < plan.in.count ? plan.WeightIndex(out, in) : -1;
      if (at >= 0) AtomicAdd<1>(gradient + at, &sums.v[e]);
    }
  }
};

}  // namespace inr::kernels::INR_GPU
