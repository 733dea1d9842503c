// The fused Chain operation: an optional grid encoding, then affine layers, each with an activation and an optional
// gate. All arrays are dense, row-major float32, and belong to the caller.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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
};

}  // namespace inr::kernels
