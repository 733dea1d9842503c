// The layers of any Chain: their forward pass, loss and backward pass in one kernel, on tensor cores.
//
// A block takes a few strips of 16 points through everything, and its warps share out each layer's outputs. Activations
// stay in shared memory. Weights come through the cache, already in the lanes' order. A block has a scratch slot that
// it reuses, for the slopes and for the relays of a wired chain. The weight gradients sum over all points, so their
// operands go to WeightGradientKernel.
#pragma once

#include <cstdint>
#include <cstring>

#include "server/kernels/cuda/chain_plan.h"
#include "server/kernels/cuda/chain_points.h"
#include "server/kernels/cuda/tile_activation.h"

namespace inr::kernels::INR_GPU {

// How many output tiles a warp accumulates at once, for each strip.
inline constexpr int kWarpTiles = 2;

template <bool kWired>
constexpr int ChainSharedBytes(const LayersPlan<kWired>& layers, int strips) {
  return 2 * strips * layers.widest_tiles * kWarpLanes * static_cast<int>(sizeof(PackedTile));
}

// One warp's view of the work. Tile pointers are to this lane's share.
template <bool kBackward, bool kWired, int kStrips>
class ChainWarp {
 public:
  INR_DEVICE ChainWarp(const LayersPlan<kWired>& layers, const ChainPoints& points)
      : layers_(layers),
        points_(points),
        end_(points.pass.LivePoints()),
        slot_(layers.slots + int64_t{BlockIndex()} * kStrips * layers.slot_tiles(kBackward) * kWarpLanes + Lane()),
        to_(kStrips * layers.widest_tiles * kWarpLanes) {}

  INR_DEVICE void Run() {
    constexpr int kPoints = kStrips * kTileSide;
    for (first_ = BlockIndex() * kPoints; first_ < end_; first_ += BlockCount() * kPoints) {
      saved_ = layers_.saved + int64_t{first_ / kTileSide} * layers_.saved_tiles * kWarpLanes + Lane();
      if constexpr (!kWired) LoadInput(0);
      for (int index = 0; index < layers_.count; ++index) {
        if constexpr (kWired) LoadSource(index);
        Forward(index);
      }
      if constexpr (kBackward) {
        for (int index = layers_.count - 1; index > layers_.lowest; --index) Backward(index);
      }
    }
    points_.AddLoss(squares_);
  }

 private:
  // Where a tile of the current points is: which strip of them, and which 16 columns.
  struct Place {
    int strip;
    int tile;

    INR_DEVICE int row(int e) const { return strip * kTileSide + RowOf(e); }
    INR_DEVICE int column(int e) const { return tile * kTileSide + ColumnOf(e); }
    INR_DEVICE int index() const { return tile * kStrips + strip; }
  };

  // Calls `visit` with each element that is not padding, its point and its feature.
  template <typename Visit>
  INR_DEVICE void ForEachElement(Place place, Columns columns, const Visit& visit) const {
    INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
      const int point = first_ + place.row(e);
      if (point < end_ && place.column(e) < columns.count) visit(e, point, columns.Feature(place.column(e)));
    }
  }

  // Shares out the places of so many tiles among the warps, and waits for them all.
  template <typename Visit>
  static INR_DEVICE void ForEachPlace(int tiles, const Visit& visit) {
    for (int i = Warp(); i < kStrips * tiles; i += BlockThreads() / kWarpLanes) visit(Place{i % kStrips, i / kStrips});
    SyncBlock();
  }

  template <typename Visit>
  static INR_DEVICE void ForEachStrip(int tile, Tile* strips, const Visit& visit) {
    INR_UNROLL for (int strip = 0; strip < kStrips; ++strip) visit(Place{strip, tile}, strips[strip]);
  }

  // The two buffers in shared memory: a layer reads one and writes the other.
  INR_DEVICE PackedTile& From(Place place) const { return Buffer(from_, place); }
  INR_DEVICE PackedTile& To(Place place) const { return Buffer(to_, place); }
  static INR_DEVICE PackedTile& Buffer(int offset, Place place) {
    return reinterpret_cast<PackedTile*>(SharedMemory())[offset + place.index() * kWarpLanes + Lane()];
  }

  // Leaves a tile for the weight gradients, which multiply a gradient by a source.
  template <bool kSource>
  INR_DEVICE void Save(int offset, Place place, const PackedTile& tile) const {
    const PackedTile transposed = Transposed(tile);
    StoreOnce(saved_[static_cast<uint32_t>(place.strip * layers_.saved_tiles + offset + place.tile) * kWarpLanes].pairs,
              (kSource ? AsRight(transposed) : transposed).pairs);
  }

  // A tile's slopes are in parts, each of which has all the strips.
  INR_DEVICE PackedTile* KeptSlopes(const LayerPlan& plan, int tile) const {
    const int first = (kWired ? layers_.relay_tiles : 0) + plan.slopes;
    const int per_tile = kWired ? plan.slopes_per_tile() : plan.out.arity;
    return slot_ + static_cast<uint32_t>(first + tile * per_tile) * (kStrips * kWarpLanes);
  }
  static constexpr int SlopesAt(int part, int strip) { return (part * kStrips + strip) * kWarpLanes; }

  // A float32 tile moves in parts the size of a packed one, so that a warp's accesses are contiguous.
  INR_DEVICE PackedTile& Part(Relay relay, Place place, int part) const {
    return slot_[(relay.offset * kStrips + place.index() * Relay::kTilesPerTile + part) * kWarpLanes];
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

  // Multiplies the `depth` tiles in From by `width` x `depth` weights, or by their diagonal if they are `banded`, adds
  // any `biases`, and passes each resulting tile's index and strips to `consume`, which may write to To. Then the two
  // buffers swap.
  template <bool kFormat, typename Consume>
  INR_DEVICE void Multiply(const PackedTile* weights, const float* biases, int width, int depth, bool banded,
                           const Consume& consume) {
    for (int first = Warp() * kWarpTiles; first < width; first += BlockThreads() / kWarpLanes * kWarpTiles) {
      // Past the last tile, it is repeated, which is cheaper than a branch.
      const auto tile_at = [&](int j) { return std::min(first + j, width - 1); };
      Tile sums[kWarpTiles][kStrips];
      INR_UNROLL for (int j = 0; j < kWarpTiles; ++j) {
        const Tile bias = kFormat == kHalf ? EveryRow(biases + tile_at(j) * kTileSide) : Tile{};
        INR_UNROLL for (Tile& sum : sums[j]) sum = bias;
      }
      if (kWired && banded) {
        INR_UNROLL for (int j = 0; j < kWarpTiles; ++j) {
          const PackedTile w = weights[tile_at(j) * kWarpLanes + Lane()];
          INR_UNROLL for (int strip = 0; strip < kStrips; ++strip) {
            const PackedTile x = From({strip, tile_at(j)});
            MultiplyAdd<kFormat>(x, w, sums[j][strip]);
          }
        }
      } else if (depth > 0) {
        const PackedTile* rows[kWarpTiles];
        INR_UNROLL for (int j = 0; j < kWarpTiles; ++j) rows[j] = weights + tile_at(j) * depth * kWarpLanes + Lane();
        AddProducts<kFormat>(rows, depth, sums);
      }
      // Shifting keeps the sums in registers with only one copy of the code that consumes them.
      INR_NO_UNROLL for (int tile = first; tile < first + kWarpTiles && tile < width; ++tile) {
        consume(tile, sums[0]);
        INR_UNROLL for (int j = 1; j < kWarpTiles; ++j) {
          INR_UNROLL for (int strip = 0; strip < kStrips; ++strip) sums[j - 1][strip] = sums[j][strip];
        }
      }
    }
    const int written = to_;
    to_ = from_;
    from_ = written;
    SyncBlock();
  }

  // The weights are read kAhead steps before they are used, to hide the cache's latency.
  template <bool kFormat>
  INR_DEVICE void AddProducts(const PackedTile* const* rows, int depth, Tile (*sums)[kStrips]) const {
    constexpr int kAhead = 2;
    PackedTile w[kAhead][kWarpTiles];
    const auto read = [&](int step, int k) {
      INR_UNROLL for (int j = 0; j < kWarpTiles; ++j) w[step][j] =
          rows[j][static_cast<uint32_t>(std::min(k, depth - 1)) * kWarpLanes];
    };
    INR_UNROLL for (int step = 0; step < kAhead; ++step) read(step, step);
    INR_NO_UNROLL for (int k = 0; k < depth; k += kAhead) {
      INR_UNROLL for (int step = 0; step < kAhead; ++step) {
        if (step > 0 && k + step >= depth) break;
        INR_UNROLL for (int strip = 0; strip < kStrips; ++strip) {
          const PackedTile x = From({strip, k + step});
          INR_UNROLL for (int j = 0; j < kWarpTiles; ++j) MultiplyAdd<kFormat>(x, w[step][j], sums[j][strip]);
        }
        read(step, k + step + kAhead);
      }
    }
  }

  // Puts a tile of a layer's source in From.
  INR_DEVICE void Present(const LayerPlan& plan, Place place, Tile x) const {
    const PackedTile high = From(place) = Pack<kHalf>(x);
    if (kWired && plan.split == kTileSide) {
      INR_UNROLL for (float& value : x.v) value = LowPart(value);
      From({place.strip, 1}) = Pack<kHalf>(x);
      From({place.strip, 2}) = high;
    }
  }

  INR_DEVICE void LoadInput(int index) const {
    const LayerPlan& plan = layers_.at[index];
    ForEachPlace(plan.in.tiles(), [&](Place place) {
      Tile x = points_.input.Load(first_ + place.strip * kTileSide, end_, place.tile * kTileSide);
      if (kBackward && index == 0) Save<true>(plan.saved_source, place, Pack<kBfloat>(x));
      if (plan.split > 0 && plan.split < kTileSide) {
        const int inputs = plan.in.count;
        ForEachElement(place, {3 * inputs, 1}, [&](int e, int point, int column) {
          const int copy = (column >= inputs ? 1 : 0) + (column >= 2 * inputs ? 1 : 0);
          const float whole = points_.input.at(point, column - copy * inputs);
          x.v[e] = copy == 1 ? LowPart(whole) : whole;
        });
      }
      Present(plan, place, x);
    });
  }

  // Fills From, unless the layer before has.
  INR_DEVICE void LoadSource(int index) const {
    const LayerPlan& plan = layers_.at[index];
    if (plan.layer.wiring.source == Wiring::kInput) return LoadInput(index);
    const Relay relay = layers_.wires[index].source;
    if (relay.exists()) ForEachPlace(plan.in.tiles(), [&](Place place) { Present(plan, place, Read(relay, place)); });
  }

  // Activates and gates a tile's strips, and keeps what Descend needs.
  INR_DEVICE void ActivateAndGate(int index, int tile, Tile* y) const {
    const LayerPlan& plan = layers_.at[index];
    PackedTile* kept = KeptSlopes(plan, tile);
    Activate<kBackward, kStrips>(plan.layer.activation, y, [&](int strip, Slopes slopes) {
      if (kWired && plan.gated()) {
        const Tile gate = Read(layers_.wires[index].gate, {strip, tile});
        if constexpr (kBackward) {
          kept[SlopesAt(slopes.paired ? 2 : 1, strip)] = Pack<kBfloat>(y[strip]);
          slopes.own = slopes.own * gate;
          slopes.cross = slopes.cross * gate;
        }
        y[strip] = y[strip] * gate;
      }
      if constexpr (kBackward) {
        kept[SlopesAt(0, strip)] = Pack<kBfloat>(slopes.own);
        if (slopes.paired) kept[SlopesAt(1, strip)] = Pack<kBfloat>(slopes.cross);
      }
    });
  }

  // Turns the gradient of a tile of a layer's output into that of its affine map, which it writes to To, and into those
  // of its gate and addend.
  INR_DEVICE void Descend(int index, int tile, Tile* gradients) const {
    const LayerPlan& plan = layers_.at[index];
    const PackedTile* kept = KeptSlopes(plan, tile);
    if (kWired && plan.gated()) {
      ForEachStrip(tile, gradients, [&](Place place, const Tile& gradient) {
        AddGradient(layers_.wires[index].gate, place,
                    gradient * UnpackBfloats(kept[SlopesAt(plan.out.arity, place.strip)]));
      });
    }
    if (plan.out.arity == 2) {
      ForEachStrip(tile, gradients, [&](Place place, Tile& gradient) {
        const Tile across = gradient * UnpackBfloats(kept[SlopesAt(1, place.strip)]);
        gradient = gradient * UnpackBfloats(kept[SlopesAt(0, place.strip)]);
        INR_UNROLL for (int e = 0; e < kTileShare; ++e) gradient.v[e] += across.v[e ^ 1];
      });
    } else if (plan.has_slopes()) {
      ForEachStrip(tile, gradients, [&](Place place, Tile& gradient) {
        gradient = gradient * UnpackBfloats(kept[SlopesAt(0, place.strip)]);
      });
    }
    ForEachStrip(tile, gradients, [&](Place place, const Tile& gradient) {
      if (kWired && layers_.wires[index].addend.exists()) AddGradient(layers_.wires[index].addend, place, gradient);
      const PackedTile packed = To(place) = Pack<kBfloat>(gradient);
      Save<false>(plan.saved_gradient, place, packed);
    });
  }

  // Leaves a hidden layer's output for its readers.
  INR_DEVICE void PassOn(int index, Place place, const Tile& y) const {
    To(place) = Pack<kHalf>(y);
    if (kWired && layers_.wires[index].output.exists()) Write(layers_.wires[index].output, place, y);
    const int saved = kWired ? layers_.wires[index].saved_output : layers_.at[index + 1].saved_source;
    if (kBackward && (!kWired || saved >= 0)) Save<true>(saved, place, Pack<kBfloat>(y));
  }

  INR_DEVICE void Forward(int index) {
    const LayerPlan& plan = layers_.at[index];
    const auto finish = [&](int tile, Tile* strips) {
      if (kWired && layers_.wires[index].addend.exists())
        ForEachStrip(tile, strips, [&](Place place, Tile& z) { z = z + Read(layers_.wires[index].addend, place); });
      if (plan.has_slopes()) ActivateAndGate(index, tile, strips);
      if (index + 1 < layers_.count) {
        ForEachStrip(tile, strips, [&](Place place, const Tile& y) { PassOn(index, place, y); });
      } else if constexpr (kBackward) {
        ForEachStrip(tile, strips, [&](Place place, Tile& y) {
          Tile gradient = {};
          ForEachElement(place, plan.out, [&](int e, int point, int feature) {
            gradient.v[e] = points_.Gradient(feature, y.v[e], points_.seed.at(point, feature), squares_);
          });
          y = gradient;
        });
        Descend(index, tile, strips);
      } else {
        ForEachStrip(tile, strips, [&](Place place, const Tile& y) {
          ForEachElement(place, plan.out,
                         [&](int e, int point, int feature) { points_.output.at(point, feature) = y.v[e]; });
        });
      }
    };
    Multiply<kHalf>(layers_.weights + plan.weights * kWarpLanes, layers_.biases + plan.biases * kTileSide,
                    plan.out.tiles(), kWired ? plan.depth() : plan.in.tiles(), plan.banded(), finish);
  }

  INR_DEVICE void AddInputGradient(int index, Place place, const Tile& gradient) const {
    const bool opens = !kWired || layers_.wires[index].source.opens;
    const int row = first_ + place.strip * kTileSide, column = place.tile * kTileSide;
    const Matrix<float>& sum = points_.input_gradient;
    sum.Store(row, end_, column, opens ? gradient : gradient + sum.Load(row, end_, column));
  }

  // Takes the gradient of a layer's affine map, in From, to its source, and leaves there that of the layer before.
  INR_DEVICE void Backward(int index) {
    const LayerPlan& plan = layers_.at[index];
    const PackedTile* weights = layers_.weights + (plan.weights + plan.forward_tiles()) * kWarpLanes;
    const int source = kWired ? plan.layer.wiring.source : index - 1;
    const bool relayed = kWired && layers_.wires[index].source.exists();
    const bool direct = source != Wiring::kInput && !relayed;
    if (!direct && source >= layers_.lowest) {
      const auto pass_back = [&](int tile, Tile* terms) {
        ForEachStrip(tile, terms, [&](Place place, const Tile& term) {
          relayed ? AddGradient(layers_.wires[index].source, place, term) : AddInputGradient(index, place, term);
        });
      };
      Multiply<kBfloat>(weights, nullptr, plan.in.tiles(), plan.out.tiles(), plan.banded(), pass_back);
    }
    if (index == 0) return;
    // If this layer does not read the one before directly, the product is empty, and the relay has the whole gradient.
    const Relay relay = kWired ? layers_.wires[index - 1].output : Relay{};
    const auto descend = [&](int tile, Tile* terms) {
      if (relay.exists()) ForEachStrip(tile, terms, [&](Place place, Tile& term) { term = term + Read(relay, place); });
      Descend(index - 1, tile, terms);
    };
    Multiply<kBfloat>(weights, nullptr, layers_.at[index - 1].out.tiles(), direct ? plan.out.tiles() : 0,
                      direct && plan.banded(), descend);
  }

  const LayersPlan<kWired>& layers_;
  const ChainPoints& points_;
  int end_;
  PackedTile* slot_;
  PackedTile* saved_ = nullptr;  // Of the current points.
  int from_ = 0;
  int to_;
  int first_ = 0;  // Of the current points.
  float squares_ = 0;
};

template <bool kBackward, bool kWired, int kStrips>
struct ChainKernel {
  static constexpr int kMaxThreads = 8 * kWarpLanes;
  static constexpr int kMinBlocks = 2;
  LayersPlan<kWired> layers;
  ChainPoints points;

  INR_DEVICE void operator()() const { ChainWarp<kBackward, kWired, kStrips>(layers, points).Run(); }
};

}  // namespace inr::kernels::INR_GPU
