// A Chain's forward pass, loss and backward pass in one kernel, on tensor cores.
//
// Each warp takes 32 points through everything by itself, so there is no barrier between warps. Activations stay in
// shared memory, in which each lane reads only what it wrote. Weights come through the cache, already in the lanes'
// order. A warp has a scratch slot that it reuses, for the slopes and for the relays of a wired chain, and there too
// each lane reads only what it wrote. The weight gradients sum over all points, so their operands go to
// WeightGradientKernel.
#pragma once

#include <cstdint>
#include <cstring>

#include "server/kernels/cuda/chain_plan.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

// A point's features are a row of floats in shared memory. An odd length keeps the lanes in different banks.
template <bool kWired>
constexpr int StagedRowFloats(const GridArgs& grid, const LayersPlan<kWired>& layers) {
  return grid.level_count > 0 ? layers.at[0].in.count | 1 : 0;
}

template <bool kWired>
constexpr int WarpSharedBytes(const GridArgs& grid, const LayersPlan<kWired>& layers) {
  return kWarpLanes * static_cast<int>(2 * kHalves * layers.widest_tiles * sizeof(PackedTile) +
                                       StagedRowFloats(grid, layers) * sizeof(float));
}

// One warp's view of the work. Tile pointers are to this lane's share.
template <bool kBackward, bool kWired>
class ChainWarp {
 public:
  INR_DEVICE ChainWarp(const GridArgs& grid, const LayersPlan<kWired>& layers, const ChainPoints& points)
      : grid_(grid), layers_(layers), points_(points) {
    auto* shared =
        reinterpret_cast<PackedTile*>(SharedMemory() + ThreadInBlock() / kWarpLanes * WarpSharedBytes(grid, layers));
    const int buffer = kHalves * layers.widest_tiles * kWarpLanes;
    from_ = shared + Lane();
    to_ = from_ + buffer;
    staged_ = reinterpret_cast<float*>(shared + 2 * buffer);
    slot_ = layers.slots + ThreadInGrid() / kWarpLanes * layers.slot_tiles(kBackward) * kWarpLanes + Lane();
  }

  INR_DEVICE void Run() {
    const int64_t stride = int64_t{BlockCount()} * BlockThreads();
    for (first_ = points_.first + ThreadInGrid() - Lane(); first_ < end_; first_ += stride) {
      if (encoded()) GatherFeatures();
      if constexpr (!kWired) LoadInput(0);
      for (int index = 0; index < layers_.count; ++index) {
        if constexpr (kWired) LoadSource(index);
        Forward(index);
      }
      if constexpr (kBackward) {
        for (int index = layers_.count - 1; index > layers_.lowest; --index) Backward(index);
        if (encoded()) ScatterFeatures();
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
      if (point < end_ && place.column(e) < columns.count)
        visit(e, point * columns.count + columns.Feature(place.column(e)));
    }
  }

  INR_DEVICE bool encoded() const { return grid_.level_count > 0; }

  INR_DEVICE float& Staged(Place place, int e) const {
    return staged_[place.row(e) * StagedRowFloats(grid_, layers_) + place.column(e)];
  }

  // Leaves a tile for the weight gradients.
  INR_DEVICE void Save(int offset, Place place, const PackedTile& tile) const {
    const int64_t half = (first_ - points_.first) / kTileSide + place.half;
    layers_.saved[(half * layers_.saved_tiles + offset + place.tile) * kWarpLanes + Lane()] = Transposed(tile);
  }

  INR_DEVICE PackedTile* Slopes(const LayerPlan& plan, Place place) const {
    const int first = (kWired ? layers_.relay_tiles : 0) + plan.slopes;
    const int per_tile = kWired ? plan.slopes_per_tile() : plan.out.arity;
    return slot_ + (first + place.index() * per_tile) * kWarpLanes;
  }

  // A float32 tile moves in parts the size of a packed one, so that a warp's accesses are contiguous.
  INR_DEVICE PackedTile& Part(Relay relay, Place place, int part) const {
    return slot_[(relay.offset + place.index() * Relay::kTilesPerTile + part) * kWarpLanes];
  }

  INR_DEVICE Tile Read(Relay relay, Place place) const {
    const PackedTile parts[Relay::kTilesPerTile] = {Part(relay, place, 0), Part(relay, place, 1)};
    Tile tile;
    memcpy(&tile, parts, sizeof(tile));
    return tile;
  }

  INR_DEVICE void Write(Relay relay, Place place, const Tile& tile) const {
    PackedTile parts[Relay::kTilesPerTile];
    memcpy(parts, &tile, sizeof(tile));
    INR_UNROLL for (int part = 0; part < Relay::kTilesPerTile; ++part) Part(relay, place, part) = parts[part];
  }

  INR_DEVICE void AddGradient(Relay relay, Place place, const Tile& gradient) const {
    Write(relay, place, relay.opens ? gradient : gradient + Read(relay, place));
  }

  // Multiplies the `depth` tiles in from_ by `width` x `depth` weights, or by their diagonal if they are `banded`, and
  // passes each resulting tile to `consume`, which may write to to_. Then the two buffers swap.
  template <bool kFormat, typename Consume>
  INR_DEVICE void Multiply(const PackedTile* weights, int width, int depth, bool banded, const Consume& consume) {
    for (int first = 0; first < width; first += kBlockTiles) {
      Tile sums[kBlockTiles * kHalves] = {};
      if (kWired && banded) {
        INR_UNROLL for (int j = 0; j < kBlockTiles; ++j) {
          if (first + j >= width) continue;
          const PackedTile w = weights[(first + j) * kWarpLanes + Lane()];
          INR_UNROLL for (int half = 0; half < kHalves; ++half) {
            const PackedTile x = from_[Place{half, first + j}.index() * kWarpLanes];
            MultiplyAdd<kFormat>(x, w, sums[j * kHalves + half]);
          }
        }
        depth = 0;
      }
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

  INR_DEVICE void GatherFeatures() const {
    SyncWarp();
    const int64_t point = first_ + Lane();
    if (point < end_)
      Gather(grid_, points_.input + point * grid_.dimensions, staged_ + Lane() * StagedRowFloats(grid_, layers_));
    SyncWarp();
  }

  INR_DEVICE void ScatterFeatures() const {
    SyncWarp();
    const int64_t point = first_ + Lane();
    if (point < end_)
      Scatter(grid_, points_.input + point * grid_.dimensions, staged_ + Lane() * StagedRowFloats(grid_, layers_));
  }

  // Puts a tile of a layer's source in from_.
  INR_DEVICE void Present(const LayerPlan& plan, Place place, Tile x) const {
    const PackedTile high = from_[place.index() * kWarpLanes] = Pack<kHalf>(x);
    if (kWired && plan.split == kTileSide) {
      INR_UNROLL for (float& value : x.v) value = LowPart(value);
      from_[Place{place.half, 1}.index() * kWarpLanes] = Pack<kHalf>(x);
      from_[Place{place.half, 2}.index() * kWarpLanes] = high;
    }
  }

  INR_DEVICE void LoadInput(int index) const {
    const LayerPlan& plan = layers_.at[index];
    for (int i = 0; i < kHalves * plan.in.tiles(); ++i) {
      const Place place{i % kHalves, i / kHalves};
      Tile x = {};
      ForEachElement(place, plan.in,
                     [&](int e, int64_t at) { x.v[e] = encoded() ? Staged(place, e) : points_.input[at]; });
      if (kBackward && index == 0) Save(plan.saved_source, place, Pack<kBfloat>(x));
      if (plan.split > 0 && plan.split < kTileSide) {
        const int inputs = plan.in.count;
        ForEachElement(place, {3 * inputs, 1}, [&](int e, int64_t /*at*/) {
          const float whole = points_.input[(first_ + place.row(e)) * inputs + place.column(e) % inputs];
          x.v[e] = place.column(e) / inputs == 1 ? LowPart(whole) : whole;
        });
      }
      Present(plan, place, x);
    }
  }

  // Fills from_, unless the layer before has.
  INR_DEVICE void LoadSource(int index) const {
    const LayerPlan& plan = layers_.at[index];
    if (plan.layer.wiring.source == Wiring::kInput) return LoadInput(index);
    const Relay relay = layers_.wires[index].source;
    if (!relay.exists()) return;
    for (int tile = 0; tile < plan.in.tiles(); ++tile) {
      INR_UNROLL for (int half = 0; half < kHalves; ++half) Present(plan, {half, tile}, Read(relay, {half, tile}));
    }
  }

  // Returns the gated activation of `z`, and keeps what Descend needs.
  INR_DEVICE Tile Activate(int index, Place place, const Tile& z) const {
    const LayerPlan& plan = layers_.at[index];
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
    if (kWired && plan.gated()) {
      const Tile gate = Read(layers_.wires[index].gate, place);
      if constexpr (kBackward) {
        Slopes(plan, place)[plan.out.arity * kWarpLanes] = Pack<kBfloat>(y);
        own = own * gate;
        cross = cross * gate;
      }
      y = y * gate;
    }
    if constexpr (kBackward) {
      Slopes(plan, place)[0] = Pack<kBfloat>(own);
      if (plan.out.arity == 2) Slopes(plan, place)[kWarpLanes] = Pack<kBfloat>(cross);
    }
    return y;
  }

  // Turns the gradient of a layer's output into that of its affine map, which it writes to to_, and into those of its
  // gate and addend.
  INR_DEVICE void Descend(int index, Place place, Tile gradient) const {
    const LayerPlan& plan = layers_.at[index];
    if (plan.has_slopes()) {
      const PackedTile* slopes = Slopes(plan, place);
      if (kWired && plan.gated())
        AddGradient(layers_.wires[index].gate, place, gradient * UnpackBfloats(slopes[plan.out.arity * kWarpLanes]));
      const Tile of_output = gradient;
      gradient = gradient * UnpackBfloats(slopes[0]);
      if (plan.out.arity == 2) {
        const Tile cross = UnpackBfloats(slopes[kWarpLanes]);
        INR_UNROLL for (int e = 0; e < kTileShare; ++e) gradient.v[e] += of_output.v[e ^ 1] * cross.v[e ^ 1];
      }
    }
    if (kWired && layers_.wires[index].addend.exists()) AddGradient(layers_.wires[index].addend, place, gradient);
    const PackedTile packed = Pack<kBfloat>(gradient);
    to_[place.index() * kWarpLanes] = packed;
    Save(plan.saved_gradient, place, packed);
  }

  // Leaves a hidden layer's output for its readers.
  INR_DEVICE void PassOn(int index, Place place, const Tile& y) const {
    to_[place.index() * kWarpLanes] = Pack<kHalf>(y);
    if (kWired && layers_.wires[index].output.exists()) Write(layers_.wires[index].output, place, y);
    const int saved = kWired ? layers_.wires[index].saved_output : layers_.at[index + 1].saved_source;
    if (kBackward && (!kWired || saved >= 0)) Save(saved, place, Pack<kBfloat>(y));
  }

  INR_DEVICE void Forward(int index) {
    const LayerPlan& plan = layers_.at[index];
    const auto finish = [&](Place place, Tile y) {
      INR_UNROLL for (int e = 0; e < kTileShare; ++e) y.v[e] +=
          layers_.biases[plan.biases * kTileSide + place.column(e)];
      if (kWired && layers_.wires[index].addend.exists()) y = y + Read(layers_.wires[index].addend, place);
      if (plan.has_slopes()) y = Activate(index, place, y);
      if (index + 1 < layers_.count) {
        PassOn(index, place, y);
      } else if constexpr (kBackward) {
        Tile gradient = {};
        ForEachElement(place, plan.out, [&](int e, int64_t at) { gradient.v[e] = points_.Seed(at, y.v[e], squares_); });
        Descend(index, place, gradient);
      } else {
        ForEachElement(place, plan.out, [&](int e, int64_t at) { points_.output[at] = y.v[e]; });
      }
    };
    Multiply<kHalf>(layers_.weights + plan.weights * kWarpLanes, plan.out.tiles(),
                    kWired ? plan.depth() : plan.in.tiles(), plan.banded(), finish);
  }

  INR_DEVICE void AddInputGradient(int index, Place place, const Tile& gradient) const {
    const bool opens = !kWired || layers_.wires[index].source.opens;
    ForEachElement(place, layers_.at[index].in, [&](int e, int64_t at) {
      float& sum = encoded() ? Staged(place, e) : points_.input_gradient[at];
      sum = opens ? gradient.v[e] : sum + gradient.v[e];
    });
  }

  // Takes the gradient of a layer's affine map, in from_, to its source, and leaves there that of the layer before.
  INR_DEVICE void Backward(int index) {
    const LayerPlan& plan = layers_.at[index];
    const PackedTile* weights = layers_.weights + (plan.weights + plan.forward_tiles()) * kWarpLanes;
    const int source = kWired ? plan.layer.wiring.source : index - 1;
    const bool relayed = kWired && layers_.wires[index].source.exists();
    const bool direct = source != Wiring::kInput && !relayed;
    if (!direct && source >= layers_.lowest) {
      Multiply<kBfloat>(weights, plan.in.tiles(), plan.out.tiles(), plan.banded(), [&](Place place, const Tile& term) {
        relayed ? AddGradient(layers_.wires[index].source, place, term) : AddInputGradient(index, place, term);
      });
    }
    if (index == 0) return;
    // If this layer does not read the one before directly, the product is empty, and the relay has the whole gradient.
    const Relay relay = kWired ? layers_.wires[index - 1].output : Relay{};
    Multiply<kBfloat>(weights, layers_.at[index - 1].out.tiles(), direct ? plan.out.tiles() : 0,
                      direct && plan.banded(), [&](Place place, const Tile& term) {
                        Descend(index - 1, place, relay.exists() ? term + Read(relay, place) : term);
                      });
  }

  const GridArgs& grid_;
  const LayersPlan<kWired>& layers_;
  const ChainPoints& points_;
  const int64_t end_ = points_.LiveEnd();
  PackedTile* from_;
  PackedTile* to_;
  float* staged_;
  PackedTile* slot_;
  int64_t first_ = 0;  // Of the current 32 points.
  float squares_ = 0;
};

template <bool kBackward, bool kWired>
struct ChainKernel {
  static constexpr int kMaxThreads = 8 * kWarpLanes;
  GridArgs grid;
  LayersPlan<kWired> layers;
  ChainPoints points;

  INR_DEVICE void operator()() const { ChainWarp<kBackward, kWired>(grid, layers, points).Run(); }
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
    if (point < points.LiveEnd()) {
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
