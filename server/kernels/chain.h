// The fused Chain operation: an optional grid encoding, then affine layers, each with an activation and an optional
// gate. All arrays are dense, row-major float32, and belong to the caller.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/base/compute_pool.h"
#include "server/kernels/activation.h"
#include "server/kernels/grid.h"

namespace inr::kernels {

// y = activation(weight x + bias) * gate. Gradients are added to, and a null one is not computed.
struct Layer {
  int inputs;
  int outputs;
  Activation activation;
  const float* weight;          // outputs x inputs.
  const float* bias = nullptr;  // outputs, or null.
  const float* gate = nullptr;  // points x outputs, or null.

  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  float* gate_gradient = nullptr;
};

struct Chain {
  int inputs;
  std::optional<Grid> grid;
  std::vector<Layer> layers;

  int outputs() const { return layers.empty() ? encoded() : layers.back().outputs; }
  // The width of the first layer's input.
  int encoded() const { return grid ? grid->outputs() : inputs; }
  // How many points make a task of a fraction of a millisecond.
  int64_t points_per_task() const;
};

// Maps `count` x inputs to `count` x outputs on the calling thread. A point's result does not depend on the others.
void ChainForward(const Chain& chain, const float* input, int64_t count, float* output);
// The same, in parallel.
void ChainForward(const Chain& chain, const float* input, int64_t count, float* output, Compute compute);

// The two functions below run forward and backward while a tile of points is in cache, and keep no activations. Their
// sums are taken in an order that does not depend on the number of threads.

// Backpropagates `output_gradient`. `input_gradient` may be null, and must be with a grid.
void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                   float* input_gradient, Compute compute);

// Backpropagates the loss `weight` * sum((output - target)^2), and returns it.
double ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         Compute compute);

}  // namespace inr::kernels
