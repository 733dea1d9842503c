// A Chain's forward pass, loss and backward pass in one kernel, on tensor cores.
//
// Each warp takes 32 points through everything by itself, so there is no barrier between warps. Activations stay in
// shared memory, in which each lane reads only what it wrote. Weights come through the cache, already in the lanes'
// order. For the backward pass a warp keeps only the slopes, in a slot that it reuses. The weight gradients sum over
// all points, so their operands go to WeightGradientKernel.
#pragma once

#include <cstdint>

#include "server/kernels/cuda/chain_plan.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

// A point's features are a row of floats in shared memory. An odd length keeps the lanes in different banks.
constexpr int StagedRowFloats(const GridArgs& grid, const LayersPlan& layers) {
  return grid.level_count > 0 ? layers.at[0].in.count | 1 : 0;
}

constexpr int WarpSharedBytes(const GridArgs& grid, const LayersPlan& layers) {
  return kWarpLanes * static_cast<int>(2 * kHalves * layers.widest_tiles * sizeof(PackedTile) +
                                       StagedRowFloats(grid, layers) * sizeof(float));
}

// One warp's view of the work. Tile pointers are to this lane's share.
template <bool kBackward>
class ChainWarp {
 public:
  INR_DEVICE ChainWarp(const GridArgs& grid, const LayersPlan& layers, const ChainPoints& points)
      : grid_(grid), layers_(layers), points_(points) {
    auto* shared =
        reinterpret_cast<PackedTile*>(SharedMemory() + ThreadInBlock() / kWarpLanes * WarpSharedBytes(grid, layers));
    const int buffer = kHalves * layers.widest_tiles * kWarpLanes;
    from_ = shared + Lane();
    to_ = from_ + buffer;
    staged_ = reinterpret_cast<float*>(shared + 2 * buffer);
    slopes_ = layers.slopes + ThreadInGrid() / kWarpLanes * layers.slope_tiles * kWarpLanes + Lane();
  }

  INR_DEVICE void Run() {
    const int64_t stride = int64_t{BlockCount()} * BlockThreads();
    for (first_ = points_.first + ThreadInGrid() - Lane(); first_ < points_.end; first_ += stride) {
      LoadInput();
      for (int index = 0; index < layers_.count; ++index) Forward(index);
      if constexpr (kBackward) {
        for (int index = layers_.count - 1; index > 0; --index) Backward(index);
        BackwardToInput();
      }
    }
    points_.AddLoss(squares_);
  }

 private:
  // How many output tiles are accumulated at once.
  static constexpr int kBlockTiles = 4;

  // Where a tile of the current points is: which half of them, and which 16 columns.
  struct Place {
    int half;
    int tile;

    INR_DEVICE int row(int e) const { return half * kTileSide + RowOf(e); }
    INR_DEVICE int column(int e) const { return tile * kTileSide + ColumnOf(e); }
    INR_DEVICE int index() const { return tile * kHalves + half; }
  };

  // Calls `visit` with each element that is not padding, and its index in a points x features array.
  template <typename Visit>
  INR_DEVICE void ForEachElement(Place place, Columns columns, const Visit& visit) const {
    INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
      const int64_t point = first_ + place.row(e);
      if (point < points_.end && place.column(e) < columns.count)
        visit(e, point * columns.count + columns.Feature(place.column(e)));
    }
  }

  INR_DEVICE float& Staged(Place place, int e) const {
    return staged_[place.row(e) * StagedRowFloats(grid_, layers_) + place.column(e)];
  }

  // Leaves a tile for the weight gradients.
  INR_DEVICE void Save(int offset, Place place, const PackedTile& tile) const {
    const int64_t half = (first_ - points_.first) / kTileSide + place.half;
    layers_.saved[(half * layers_.saved_tiles + offset + place.tile) * kWarpLanes + Lane()] = Transposed(tile);
  }

  INR_DEVICE PackedTile* Slopes(const LayerPlan& plan, Place place) const {
    return slopes_ + (plan.slopes + place.index() * plan.slopes_per_tile()) * kWarpLanes;
  }

  // Multiplies the `depth` tiles in from_ by `width` x `depth` weights, and passes each resulting tile to `consume`,
  // which may write to to_. Then the two buffers swap.
  template <bool kFormat, typename Consume>
  INR_DEVICE void Multiply(const PackedTile* weights, int width, int depth, const Consume& consume) {
    for (int first = 0; first < width; first += kBlockTiles) {
      Tile sums[kBlockTiles * kHalves] = {};
      for (int k = 0; k < depth; ++k) {
        PackedTile x[kHalves];
        INR_UNROLL for (int half = 0; half < kHalves; ++half) x[half] = from_[Place{half, k}.index() * kWarpLanes];
        PackedTile w[kBlockTiles];
        INR_UNROLL for (int j = 0; j < kBlockTiles; ++j) {
          if (first + j < width) w[j] = weights[((first + j) * depth + k) * kWarpLanes + Lane()];
        }
        INR_UNROLL for (int j = 0; j < kBlockTiles; ++j) {
          if (first + j >= width) continue;
          INR_UNROLL for (int half = 0; half < kHalves; ++half)
              MultiplyAdd<kFormat>(x[half], w[j], sums[j * kHalves + half]);
        }
      }
      // Shifting keeps the sums in registers with only one copy of the code that consumes them.
      INR_NO_UNROLL for (int tile = first; tile < first + kBlockTiles && tile < width; ++tile) {
        INR_UNROLL for (int half = 0; half < kHalves; ++half) consume(Place{half, tile}, sums[half]);
        INR_UNROLL for (int i = kHalves; i < kBlockTiles * kHalves; ++i) sums[i - kHalves] = sums[i];
      }
    }
    PackedTile* const written = to_;
    to_ = from_;
    from_ = written;
  }

  INR_DEVICE void LoadInput() {
    const LayerPlan& plan = layers_.at[0];
    const bool encoded = grid_.level_count > 0;
    if (encoded) {
      SyncWarp();
      const int64_t point = first_ + Lane();
      if (point < points_.end)
        Gather(grid_, points_.input + point * grid_.dimensions, staged_ + Lane() * StagedRowFloats(grid_, layers_));
      SyncWarp();
    }
    for (int index = 0; index < kHalves * plan.in.tiles(); ++index) {
      const Place place{index % kHalves, index / kHalves};
      Tile x = {};
      ForEachElement(place, plan.in,
                     [&](int e, int64_t at) { x.v[e] = encoded ? Staged(place, e) : points_.input[at]; });
      if constexpr (kBackward) Save(plan.saved, place, Pack<kBfloat>(x));
      if (layers_.split_input) {
        const int inputs = plan.in.count;
        ForEachElement(place, {3 * inputs, 1}, [&](int e, int64_t /*at*/) {
          const float whole = points_.input[(first_ + place.row(e)) * inputs + place.column(e) % inputs];
          x.v[e] = place.column(e) / inputs == 1 ? whole - RoundToHalf(whole) : whole;
        });
      }
      from_[place.index() * kWarpLanes] = Pack<kHalf>(x);
    }
  }

  // Returns the gated activation of `z`, and keeps what Descend needs.
  INR_DEVICE Tile Activate(const LayerPlan& plan, Place place, const Tile& z) const {
    const Layer& layer = plan.layer;
    Tile y, own, cross = {};
    scalar::VisitActivation(layer.activation.kind, [&](auto formula) {
      constexpr int kArity = decltype(formula)::kArity;
      INR_UNROLL for (int e = 0; e < kTileShare; e += kArity) {
        formula.Value(layer.activation, z.v + e, y.v + e);
        INR_UNROLL for (int i = 0; kBackward && i < kArity; ++i) {
          float row[2] = {i == 0 ? 1.0F : 0.0F, i == 1 ? 1.0F : 0.0F};
          formula.Pullback(layer.activation, z.v + e, y.v + e, row);
          own.v[e + i] = row[i];
          cross.v[e + i] = row[1 - i];
        }
      }
    });
    if (kBackward && layer.gate_gradient != nullptr)
      Slopes(plan, place)[plan.out.arity * kWarpLanes] = Pack<kBfloat>(y);
    if (layer.gate != nullptr) {
      ForEachElement(place, plan.out, [&](int e, int64_t at) {
        y.v[e] *= layer.gate[at];
        if constexpr (kBackward) {
          own.v[e] *= layer.gate[at];
          cross.v[e] *= layer.gate[at];
        }
      });
    }
    if constexpr (kBackward) {
      Slopes(plan, place)[0] = Pack<kBfloat>(own);
      if (plan.out.arity == 2) Slopes(plan, place)[kWarpLanes] = Pack<kBfloat>(cross);
    }
    return y;
  }

  // Turns the gradient of a layer's output into that of its affine map, and writes it to to_.
  INR_DEVICE void Descend(const LayerPlan& plan, Place place, Tile gradient) const {
    if (plan.has_slopes()) {
      const PackedTile* slopes = Slopes(plan, place);
      if (plan.layer.gate_gradient != nullptr) {
        const Tile y = UnpackBfloats(slopes[plan.out.arity * kWarpLanes]);
        ForEachElement(place, plan.out,
                       [&](int e, int64_t at) { plan.layer.gate_gradient[at] += gradient.v[e] * y.v[e]; });
      }
      const Tile of_output = gradient;
      const Tile own = UnpackBfloats(slopes[0]);
      INR_UNROLL for (int e = 0; e < kTileShare; ++e) gradient.v[e] *= own.v[e];
      if (plan.out.arity == 2) {
        const Tile cross = UnpackBfloats(slopes[kWarpLanes]);
        INR_UNROLL for (int e = 0; e < kTileShare; ++e) gradient.v[e] += of_output.v[e ^ 1] * cross.v[e ^ 1];
      }
    }
    const PackedTile packed = Pack<kBfloat>(gradient);
    to_[place.index() * kWarpLanes] = packed;
    Save(plan.saved + plan.in.tiles(), place, packed);
  }

  INR_DEVICE void Forward(int index) {
    const LayerPlan& plan = layers_.at[index];
    Multiply<kHalf>(layers_.weights + plan.weights * kWarpLanes, plan.out.tiles(), plan.in.tiles(),
                    [&](Place place, Tile y) {
                      INR_UNROLL for (int e = 0; e < kTileShare; ++e) y.v[e] +=
                          layers_.biases[plan.biases * kTileSide + place.column(e)];
                      if (plan.has_slopes()) y = Activate(plan, place, y);
                      if (index + 1 < layers_.count) {
                        to_[place.index() * kWarpLanes] = Pack<kHalf>(y);
                        if constexpr (kBackward) Save(layers_.at[index + 1].saved, place, Pack<kBfloat>(y));
                      } else if constexpr (kBackward) {
                        Tile gradient = {};
                        ForEachElement(place, plan.out,
                                       [&](int e, int64_t at) { gradient.v[e] = points_.Seed(at, y.v[e], squares_); });
                        Descend(plan, place, gradient);
                      } else {
                        ForEachElement(place, plan.out, [&](int e, int64_t at) { points_.output[at] = y.v[e]; });
                      }
                    });
  }

  // Passes the gradient of a layer's input to `consume`.
  template <typename Consume>
  INR_DEVICE void MultiplyBackward(const LayerPlan& plan, const Consume& consume) {
    Multiply<kBfloat>(layers_.weights + (plan.weights + plan.weight_tiles()) * kWarpLanes, plan.in.tiles(),
                      plan.out.tiles(), consume);
  }

  INR_DEVICE void Backward(int index) {
    MultiplyBackward(layers_.at[index],
                     [&](Place place, const Tile& gradient) { Descend(layers_.at[index - 1], place, gradient); });
  }

  INR_DEVICE void BackwardToInput() {
    const LayerPlan& plan = layers_.at[0];
    const bool encoded = grid_.level_count > 0;
    if (!encoded && points_.input_gradient == nullptr) return;
    MultiplyBackward(plan, [&](Place place, const Tile& gradient) {
      ForEachElement(place, plan.in, [&](int e, int64_t at) {
        (encoded ? Staged(place, e) : points_.input_gradient[at]) = gradient.v[e];
      });
    });
    if (!encoded) return;
    SyncWarp();
    const int64_t point = first_ + Lane();
    if (point < points_.end)
      Scatter(grid_, points_.input + point * grid_.dimensions, staged_ + Lane() * StagedRowFloats(grid_, layers_));
  }

  const GridArgs& grid_;
  const LayersPlan& layers_;
  const ChainPoints& points_;
  PackedTile* from_;
  PackedTile* to_;
  float* staged_;
  PackedTile* slopes_;
  int64_t first_ = 0;  // Of the current 32 points.
  float squares_ = 0;
};

template <bool kBackward>
struct ChainKernel {
  static constexpr int kMaxThreads = 8 * kWarpLanes;
  GridArgs grid;
  LayersPlan layers;
  ChainPoints points;

  INR_DEVICE void operator()() const { ChainWarp<kBackward>(grid, layers, points).Run(); }
};

// A Chain with no layers, a point per thread.
struct EncodeKernel {
  static constexpr int kMaxThreads = 128;
  GridArgs grid;
  int outputs;
  ChainPoints points;

  INR_DEVICE void operator()() const {
    const int64_t point = ThreadInGrid();
    float squares = 0;
    if (point < points.end) {
      float features[kMaxLevels * kMaxGridFeatures];
      Gather(grid, points.input + point * grid.dimensions, features);
      for (int i = 0; i < outputs; ++i) {
        if (points.output != nullptr) points.output[point * outputs + i] = features[i];
        if (points.seed != nullptr) features[i] = points.Seed(point * outputs + i, features[i], squares);
      }
      if (points.seed != nullptr) Scatter(grid, points.input + point * grid.dimensions, features);
    }
    points.AddLoss(squares);
  }
};

}  // namespace inr::kernels::INR_GPU
