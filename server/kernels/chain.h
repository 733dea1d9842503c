// The fused Chain operation: an optional grid encoding, then affine layers, each with an activation. A layer reads the
// one before it unless it is wired otherwise, and the last one is the output. All arrays are dense, row-major float32,
// and belong to the caller.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/kernels/activation.h"
#include "server/kernels/grid.h"

namespace inr::kernels {

// Where a layer's operands come from: the outputs of earlier layers, by their index.
struct Wiring {
  static constexpr int kInput = -1;  // The chain's input, after the grid. Only a source may be this.
  static constexpr int kNone = -2;

  int source;
  int addend = kNone;
  int gate = kNone;

  constexpr bool reads(int layer) const { return source == layer || addend == layer || gate == layer; }
};

// y = activation(weight source + bias + addend) * gate. Gradients are added to, and a null one is not computed.
struct Layer {
  int inputs;
  int outputs;
  Activation activation;
  Wiring wiring;
  const float* weight;          // outputs x inputs, or only the diagonal.
  const float* bias = nullptr;  // outputs, or null.
  bool diagonal = false;

  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
};

// Every layer but the last is read by a later one.
struct Chain {
  int inputs;
  std::optional<Grid> grid;
  std::vector<Layer> layers;
  // Whether a CPU that has bfloat16 multiplies the wide layers in it. A GPU always multiplies in 16 bits.
  bool bfloat16 = false;
  // How many of the first outputs are trained by a squared error, but left out of the loss that it reports.
  int unreported = 0;
  // If set, a GPU takes no more points than it finds here when the kernel runs. The other rows are left alone.
  const int32_t* live_points = nullptr;

  int outputs() const { return layers.empty() ? encoded() : layers.back().outputs; }
  // The width of the input after the grid.
  int encoded() const { return grid ? grid->outputs() : inputs; }
};

}  // namespace inr::kernels
