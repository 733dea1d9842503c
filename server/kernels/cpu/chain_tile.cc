#include "server/kernels/cpu/chain_tile.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/tile.h"

namespace inr::kernels {
namespace {

int Padded(int size) { return static_cast<int>(RoundUp(size, kPadding)); }

int64_t WeightFloats(const Layer& layer) { return layer.outputs * Padded(layer.inputs); }

// Where layer `index` begins in the sums.
int64_t SumsOffset(const Chain& chain, size_t index) {
  int64_t offset = 0;
  for (size_t i = 0; i < index; ++i) offset += WeightFloats(chain.layers[i]) + Padded(chain.layers[i].outputs);
  return offset;
}

void Add(const float* from, int64_t count, float* to) {
  if (to != nullptr) std::transform(from, from + count, to, to, std::plus<>());
}

}  // namespace

float* Scratch::Reserve(int64_t floats) {
  lines_.resize(std::max<size_t>(lines_.size(), floats / 16 + 1));
  return lines_.front().values;
}

int64_t LayerSums::Floats(const Chain& chain) { return SumsOffset(chain, chain.layers.size()); }

void LayerSums::AddToGradients(const Chain& chain, int index, const float* sums) {
  const Layer& layer = chain.layers[index];
  sums += SumsOffset(chain, index);
  for (int row = 0; row < layer.outputs && layer.weight_gradient != nullptr; ++row) {
    Add(sums + row * Padded(layer.inputs), layer.inputs, layer.weight_gradient + row * layer.inputs);
  }
  Add(sums + WeightFloats(layer), layer.outputs, layer.bias_gradient);
}

ChainTile::ChainTile(const Chain& chain, bool for_backward) : chain_(chain) {
  int widest = std::max(chain.inputs, chain.encoded());
  for (const Layer& layer : chain.layers) widest = std::max(widest, layer.outputs);
  const int64_t tile_floats = Padded(widest) * kTile;
  thread_local Scratch scratch;
  float* next = scratch.Reserve(tile_floats * (5 + (for_backward ? 4 * static_cast<int64_t>(chain.layers.size()) : 0)));
  const auto take = [&](int rows) { return std::exchange(next, next + rows * kTile); };

  input_ = take(chain.inputs);
  encoded_ = chain.grid ? take(chain.encoded()) : input_;
  gradient_[0] = take(widest);
  gradient_[1] = take(widest);
  by_point_ = take(Padded(widest));
  for (const Layer& layer : chain.layers) {
    LayerTiles tiles;
    if (for_backward) {
      tiles.affine = take(layer.outputs);
      tiles.activated = layer.activation.kind == Activation::Kind::kIdentity ? tiles.affine : take(layer.outputs);
      tiles.gate = layer.gate == nullptr ? nullptr : take(layer.outputs);
      tiles.output = layer.gate == nullptr ? tiles.activated : take(layer.outputs);
    } else {
      float* in_place = gradient_[layers_.size() % 2];
      tiles = {in_place, in_place, by_point_, in_place};
    }
    layers_.push_back(tiles);
  }
}

const float* ChainTile::Forward(const float* input, int64_t first, int count) {
  first_ = first;
  count_ = count;
  LoadTile(input + first * chain_.inputs, count, chain_.inputs, input_);
  if (chain_.grid) {
    float* features = encoded_;
    for (const GridLevel& level : chain_.grid->levels) {
      GatherLevel(*chain_.grid, level, input_, count, features);
      features += level.features * kTile;
    }
  }
  const float* x = encoded_;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = chain_.layers[i];
    const LayerTiles& tiles = layers_[i];
    MatMul({.m = layer.outputs,
            .n = Padded(count),
            .k = layer.inputs,
            .a = layer.weight,
            .a_row_stride = layer.inputs,
            .a_column_stride = 1,
            .b = x,
            .b_row_stride = kTile,
            .c = tiles.affine,
            .c_row_stride = kTile,
            .bias = layer.bias});
    if (layer.activation.kind != Activation::Kind::kIdentity) {
      Activate(layer.activation, tiles.affine, layer.outputs, count, tiles.activated);
    }
    if (layer.gate != nullptr) {
      LoadTile(layer.gate + first * layer.outputs, count, layer.outputs, tiles.gate);
      Multiply(tiles.activated, tiles.gate, layer.outputs, count, tiles.output);
    }
    x = tiles.output;
  }
  return x;
}

void ChainTile::Backward(float* layer_sums, float* encoded_gradient) {
  float* gradient = gradient_[0];
  float* spare = gradient_[1];
  if (layers_.empty() && encoded_gradient != nullptr) std::copy_n(gradient, chain_.encoded() * kTile, encoded_gradient);
  for (size_t i = layers_.size(); i-- > 0;) {
    const Layer& layer = chain_.layers[i];
    const LayerTiles& tiles = layers_[i];
    if (layer.gate_gradient != nullptr) {
      Multiply(gradient, tiles.activated, layer.outputs, count_, spare);
      StoreTile(spare, count_, layer.outputs, by_point_, layer.outputs);
      Add(by_point_, count_ * layer.outputs, layer.gate_gradient + first_ * layer.outputs);
    }
    if (layer.gate != nullptr) Multiply(gradient, tiles.gate, layer.outputs, count_, gradient);
    if (layer.activation.kind != Activation::Kind::kIdentity) {
      PullBackActivation(layer.activation, tiles.affine, tiles.activated, layer.outputs, count_, gradient);
    }

    float* sums = layer_sums + SumsOffset(chain_, i);
    if (layer.bias_gradient != nullptr) AddRowSums(gradient, layer.outputs, count_, sums + WeightFloats(layer));
    if (layer.weight_gradient != nullptr) {
      const int stride = Padded(layer.inputs);
      StoreTile(i == 0 ? encoded_ : layers_[i - 1].output, count_, layer.inputs, by_point_, stride);
      MatMul({.m = layer.outputs,
              .n = stride,
              .k = count_,
              .a = gradient,
              .a_row_stride = kTile,
              .a_column_stride = 1,
              .b = by_point_,
              .b_row_stride = stride,
              .c = sums,
              .c_row_stride = stride,
              .accumulate = true});
    }

    float* input_gradient = i == 0 ? encoded_gradient : spare;
    if (input_gradient == nullptr) return;
    MatMul({.m = layer.inputs,
            .n = Padded(count_),
            .k = layer.outputs,
            .a = layer.weight,
            .a_row_stride = 1,
            .a_column_stride = layer.inputs,
            .b = gradient,
            .b_row_stride = kTile,
            .c = input_gradient,
            .c_row_stride = kTile});
    std::swap(gradient, spare);
  }
}

}  // namespace inr::kernels
