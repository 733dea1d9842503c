// The points of one launch, and the arrays that have a row for each.
#pragma once

#include <cstdint>

#include "server/kernels/cuda/warp_tile.h"

namespace inr::kernels::INR_GPU {

// A piece of a batch.
struct Pass {
  int64_t first;
  int size;
  const int32_t* live_points;  // Of the whole batch, or null.

  INR_DEVICE int LivePoints() const {
    const int64_t live = live_points == nullptr ? size : *live_points - first;
    return live < 0 ? 0 : live < size ? static_cast<int>(live) : size;
  }
};

// Arrays are indexed from the pass's first point.
struct ChainPoints {
  Pass pass;
  Matrix<const float> input;
  Matrix<float> output;
  // For a backward pass: the output's gradient or, if there is a `loss`, its target.
  Matrix<const float> seed;
  Matrix<float> input_gradient;  // May be the input's own place.
  float* loss = nullptr;
  float loss_weight = 0;
  int unreported = 0;

  // The gradient of an output `value`, given what `seed` holds for it. Adds to `squares` if there is a loss.
  INR_DEVICE float Gradient(int output_index, float value, float given, float& squares) const {
    if (loss == nullptr) return given;
    const float difference = value - given;
    if (output_index >= unreported) squares += difference * difference;
    return 2 * loss_weight * difference;
  }

  // Called by all lanes together.
  INR_DEVICE void AddLoss(float squares) const {
    if (loss == nullptr) return;
    const float sum = WarpSum(squares) * loss_weight;
    if (Lane() == 0 && sum != 0) AtomicAdd<1>(loss, &sum);
  }
};

// Takes the loss of a Chain with no layers, whose input is its output.
struct LossKernel {
  static constexpr int kMaxThreads = 256;
  ChainPoints points;

  INR_DEVICE void operator()() const {
    float squares = 0;
    const int point = static_cast<int>(ThreadInGrid());
    for (int i = 0; point < points.pass.LivePoints() && i < points.seed.columns; ++i) {
      points.input_gradient.at(point, i) =
          points.Gradient(i, points.input.at(point, i), points.seed.at(point, i), squares);
    }
    points.AddLoss(squares);
  }
};

}  // namespace inr::kernels::INR_GPU
