#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"

#include "server/kernels/chain.h"

namespace inr::kernels {

// A buffer that is aligned for any vector, and that only grows. New floats are zero.
class Scratch {
 public:
  // Invalidates what earlier calls returned.
  float* Reserve(int64_t floats);

 private:
  struct alignas(64) CacheLine {
    float values[16];
  };
  std::vector<CacheLine> lines_;
};

// Where a task sums the layers' gradients: each layer's weights, with rows padded for MatMul, and then its biases.
struct LayerSums {
  static int64_t Floats(const Chain& chain);
  // Adds the weights and biases of layer `index` in `sums` to the layer's own gradients.
  static void AddToGradients(const Chain& chain, int index, const float* sums);
};

// Runs a Chain on one tile of points at a time, in the calling thread's scratch memory. One instance per thread.
class ChainTile {
 public:
  // Unless `for_backward`, layers overwrite each other's activations.
  ChainTile(const Chain& chain, bool for_backward);

  // Runs the points [first, first + count) of `input`, and returns the output tile.
  const float* Forward(const float* input, int64_t first, int count);

  // The input tile of the last Forward.
  const float* input() const { return input_; }
  // The tile that the caller fills with the output's gradient before Backward.
  float* output_gradient() const { return gradient_[0]; }

  // Adds to `layer_sums` and to the gates' gradients. Unless it is null, sets the tile `encoded_gradient` to the
  // gradient of the first layer's input.
  void Backward(float* layer_sums, float* encoded_gradient);

 private:
  struct LayerTiles {
    float* affine;
    float* activated;
    float* gate;
    float* output;
  };

  const Chain& chain_;
  int64_t first_ = 0;
  int count_ = 0;
  float* input_;
  float* encoded_;
  absl::InlinedVector<LayerTiles, 8> layers_;
  float* gradient_[2] = {};
  float* by_point_ = nullptr;  // A layer's input or gate gradient, one point per row.
};

}  // namespace inr::kernels
