// The layers of a small ReLU network, such as follows a grid, with their weight gradients, in one kernel.
//
// The network is padded to one shape, so that its activations stay in registers. A warp takes 16 points forward and
// backward, and leaves each layer's source and gradient in shared memory. Then each of the block's four warps adds all
// 64 points to its quarter of the weight gradients, which stay in its registers until the last point.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "server/kernels/chain.h"
#include "server/kernels/cuda/chain_plan.h"
#include "server/kernels/cuda/chain_points.h"
#include "server/kernels/cuda/tile_activation.h"

namespace inr::kernels::INR_GPU {

inline constexpr int kMaxNarrowLayers = 3;
// In tiles.
inline constexpr int kNarrowInput = 2;
inline constexpr int kNarrowWidth = 4;

inline bool IsNarrow(const Chain& chain) {
  if (!IsSequential(chain) || chain.layers.size() > kMaxNarrowLayers || ReadsCoordinates(chain)) return false;
  const auto fits = [](const Layer& layer) {
    return layer.activation.kind == Activation::Kind::kRelu && layer.outputs <= kNarrowWidth * kTileSide;
  };
  return chain.encoded() <= kNarrowInput * kTileSide &&
         std::all_of(chain.layers.begin(), chain.layers.end() - 1, fits) && chain.outputs() <= kTileSide &&
         chain.layers.back().activation.arity() == 1;
}

template <bool kBackward, int kLayers>
struct NarrowKernel {
  static constexpr int kWarps = kNarrowWidth;
  static constexpr int kMaxThreads = kWarps * kWarpLanes;
  static constexpr int kMinBlocks = kBackward ? (kLayers == 3 ? 3 : 4) : 4;
  static constexpr int kBlockPoints = kWarps * kTileSide;
  static constexpr int kLast = kLayers - 1;

  // Sizes and offsets in tiles.
  static constexpr int Ins(int layer) { return layer == 0 ? kNarrowInput : kNarrowWidth; }
  static constexpr int Outs(int layer) { return layer == kLast ? 1 : kNarrowWidth; }
  template <typename Size>
  static constexpr int Before(int layer, Size size) {
    int sum = 0;
    for (int i = 0; i < layer; ++i) sum += size(Ins(i), Outs(i));
    return sum;
  }
  template <int kLayer>
  static constexpr int kWeights = Before(kLayer, std::multiplies());
  template <int kLayer>
  static constexpr int kSources = Before(kLayer, std::plus());
  template <int kLayer>
  static constexpr int kGradients = kSources<kLayer> + Ins(kLayer);

  using SharedTile = PackedTile[kWarpLanes];
  struct Shared {
    float biases[kLayers][kNarrowWidth * kTileSide];
    SharedTile weights[kWeights<kLayers>];                     // Outputs x inputs, in float16.
    SharedTile transposed[kBackward ? kWeights<kLayers> : 1];  // In bfloat16.
    SharedTile saved[kBackward ? kWarps : 1][kBackward ? kSources<kLayers> : 1];
  };

  template <int kTiles>
  struct Tiles {
    PackedTile at[kTiles];
  };

  // A warp's share of one layer's gradients: a row of tiles, or of the last layer one tile.
  struct Sums {
    Tile weights[kNarrowWidth];
    Tile biases;
  };

  // What is read from device memory for 16 points.
  struct Given {
    Tile input[kNarrowInput];
    Tile seed;
  };

  Layer layers[kLayers];
  ChainPoints points;

  INR_DEVICE void operator()() const {
    const int end = points.pass.LivePoints(), stride = BlockCount() * kBlockPoints;
    int block_first = BlockIndex() * kBlockPoints;
    if (block_first >= end) return;
    Given next = Read(block_first + Warp() * kTileSide, end);
    ForEachLayer([&](auto layer) { PackWeights<layer.value>(); });
    SyncBlock();

    Sums sums[kLayers] = {};
    float squares = 0;
    for (; block_first < end; block_first += stride) {
      const int first = block_first + Warp() * kTileSide;
      const Given given = next;
      // The next points are asked for as early as there are registers for them.
      if constexpr (!kBackward) next = Read(first + stride, end);
      Run(given, first, end, squares);
      if constexpr (kBackward) {
        next = Read(first + stride, end);
        SyncBlock();
        ForEachLayer([&](auto layer) { Accumulate<layer.value>(sums[layer.value]); });
        SyncBlock();
      }
    }
    if constexpr (kBackward) {
      ForEachLayer([&](auto layer) { AddGradients<layer.value>(sums[layer.value]); });
      points.AddLoss(squares);
    }
  }

  static INR_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(SharedMemory()); }

  template <int kLayer = 0, typename Visit>
  static INR_DEVICE void ForEachLayer(const Visit& visit) {
    visit(std::integral_constant<int, kLayer>());
    if constexpr (kLayer < kLast) ForEachLayer<kLayer + 1>(visit);
  }

  // Calls `visit` with the place in this warp's Sums, the row and the column of each of its tiles of weights.
  template <int kLayer, typename Visit>
  static INR_DEVICE void ForEachOwnTile(const Visit& visit) {
    if constexpr (kLayer < kLast) {
      INR_UNROLL for (int in = 0; in < Ins(kLayer); ++in) visit(in, Warp(), in);
    } else if (Ins(kLayer) == kWarps || Warp() < Ins(kLayer)) {
      visit(0, 0, Warp());
    }
  }

  INR_DEVICE Given Read(int first, int end) const {
    Given given;
    INR_UNROLL for (int in = 0; in < kNarrowInput; ++in) given.input[in] =
        points.input.Load(first, end, in * kTileSide);
    if constexpr (kBackward) given.seed = points.seed.Load(first, end, 0);
    return given;
  }

  template <int kLayer>
  INR_DEVICE void PackWeights() const {
    const Layer& layer = layers[kLayer];
    ForEachOwnTile<kLayer>([&](int /*place*/, int out, int in) {
      const Tile tile = RowMajor(layer.weight, layer.inputs).Load(out * kTileSide, layer.outputs, in * kTileSide);
      shared().weights[kWeights<kLayer> + out * Ins(kLayer) + in][Lane()] = AsRight(Pack<kHalf>(tile));
      if constexpr (kBackward)
        shared().transposed[kWeights<kLayer> + in * Outs(kLayer) + out][Lane()] =
            AsRight(Transposed(Pack<kBfloat>(tile)));
    });
    if (const int out = ThreadInBlock(); out < Outs(kLayer) * kTileSide)
      shared().biases[kLayer][out] = layer.bias != nullptr && out < layer.outputs ? layer.bias[out] : 0;
  }

  template <bool kFormat, int kDepth>
  static INR_DEVICE Tile Product(const Tiles<kDepth>& x, const SharedTile* weights, int row, Tile sum) {
    INR_UNROLL for (int k = 0; k < kDepth; ++k) {
      const PackedTile w = weights[row * kDepth + k][Lane()];
      MultiplyAdd<kFormat>(x.at[k], w, sum);
    }
    return sum;
  }

  template <int kLayer>
  static INR_DEVICE Tile Affine(const Tiles<Ins(kLayer)>& x, int out) {
    return Product<kHalf>(x, shared().weights + kWeights<kLayer>, out,
                          EveryRow(shared().biases[kLayer] + out * kTileSide));
  }

  template <int kLayer>
  static INR_DEVICE Tile SourceGradient(const Tiles<Outs(kLayer)>& gradient, int in) {
    return Product<kBfloat>(gradient, shared().transposed + kWeights<kLayer>, in, {});
  }

  // Leaves a tile for the weight gradients, and returns it as it is kept.
  static INR_DEVICE PackedTile Save(int offset, const Tile& tile) {
    const PackedTile packed = Pack<kBfloat>(tile);
    StoreForTransposing(packed, shared().saved[Warp()][offset]);
    return packed;
  }

  INR_DEVICE void Run(const Given& given, int first, int end, float& squares) const {
    Tiles<kNarrowInput> x;
    INR_UNROLL for (int in = 0; in < kNarrowInput; ++in) {
      x.at[in] = Pack<kHalf>(given.input[in]);
      if constexpr (kBackward) Save(kSources<0> + in, given.input[in]);
    }
    const Tiles<Outs(0)> gradient = RunFrom<0>(x, [&](Tile y) {
      Tile slope;
      Activate<kBackward, 1>(layers[kLast].activation, &y,
                             [&](int /*index*/, const Slopes& slopes) { slope = slopes.own; });
      Tile of_z = {};
      if constexpr (kBackward) {
        INR_UNROLL for (int e = 0; e < kTileShare; ++e) {
          if (first + RowOf(e) < end && ColumnOf(e) < points.seed.columns)
            of_z.v[e] = slope.v[e] * points.Gradient(ColumnOf(e), y.v[e], given.seed.v[e], squares);
        }
      } else {
        points.output.Store(first, end, 0, y);
      }
      return of_z;
    });
    if (kBackward && points.input_gradient.data != nullptr) {
      INR_UNROLL for (int in = 0; in < kNarrowInput; ++in)
          points.input_gradient.Store(first, end, in * kTileSide, SourceGradient<0>(gradient, in));
    }
  }

  // Runs the layers from kLayer on. `finish` maps the last affine map's result to its gradient. Going backward, this
  // returns the gradient of kLayer's affine map.
  template <int kLayer, typename Finish>
  INR_DEVICE Tiles<Outs(kLayer)> RunFrom(const Tiles<Ins(kLayer)>& x, const Finish& finish) const {
    Tiles<Outs(kLayer)> gradient = {};
    if constexpr (kLayer == kLast) {
      const Tile of_z = finish(Affine<kLayer>(x, 0));
      if constexpr (kBackward) gradient.at[0] = Save(kGradients<kLayer>, of_z);
    } else {
      const Activation& relu = layers[kLayer].activation;
      Tiles<kNarrowWidth> y, kept;
      INR_UNROLL for (int out = 0; out < kNarrowWidth; ++out) {
        Tile tile = Affine<kLayer>(x, out);
        INR_UNROLL for (float& value : tile.v) scalar::Relu::Value(relu, &value, &value);
        y.at[out] = Pack<kHalf>(tile);
        if constexpr (kBackward) kept.at[out] = Save(kSources<kLayer + 1> + out, tile);
      }
      const auto of_next = RunFrom<kLayer + 1>(y, finish);
      INR_UNROLL for (int out = 0; kBackward && out < kNarrowWidth; ++out) {
        Tile tile = SourceGradient<kLayer + 1>(of_next, out);
        // A ReLU's output is positive where its input is.
        const Tile z = UnpackBfloats(kept.at[out]);
        INR_UNROLL for (int e = 0; e < kTileShare; ++e) scalar::Relu::Pullback(relu, z.v + e, z.v + e, tile.v + e);
        gradient.at[out] = Save(kGradients<kLayer> + out, tile);
      }
    }
    return gradient;
  }

  template <int kLayer>
  static INR_DEVICE void Accumulate(Sums& sums) {
    INR_UNROLL for (const auto& saved : shared().saved) {
      const PackedTile gradient = LoadTransposed<false>(saved[kGradients<kLayer> + (kLayer < kLast ? Warp() : 0)]);
      AddRowSums(gradient, sums.biases);
      // A warp with no tile repeats another's, so that all keep in step.
      INR_UNROLL for (int i = 0; i < (kLayer < kLast ? Ins(kLayer) : 1); ++i) {
        const int in = kLayer < kLast ? i : Warp() % Ins(kLayer);
        MultiplyAdd<kBfloat>(gradient, LoadTransposed<true>(saved[kSources<kLayer> + in]), sums.weights[i]);
      }
    }
  }

  template <int kLayer>
  INR_DEVICE void AddGradients(const Sums& sums) const {
    const Layer& layer = layers[kLayer];
    if (layer.weight_gradient != nullptr) {
      ForEachOwnTile<kLayer>([&](int place, int out, int in) {
        RowMajor(layer.weight_gradient, layer.inputs)
            .Add(out * kTileSide, layer.outputs, in * kTileSide, sums.weights[place]);
      });
    }
    if (layer.bias_gradient != nullptr)
      AddBiasGradients({layer.outputs, 1}, Warp() * kTileSide, sums.biases, layer.bias_gradient);
  }
};

}  // namespace inr::kernels::INR_GPU
