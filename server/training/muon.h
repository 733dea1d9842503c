// Muon (Jordan et al. 2024): a matrix steps along its momentum with all singular values brought near 1, so that weak
// directions learn as fast as strong ones.
#pragma once

#include <span>

#include "ATen/core/Tensor.h"

#include "server/tensors/backend.h"

namespace inr {

struct MuonTensors {
  at::Tensor value;
  at::Tensor gradient;
  at::Tensor momentum;
  at::Tensor rate;  // One number: the root mean square of the step.
};

// Updates the values and their momenta, and clears their gradients. It never waits for a GPU.
void ApplyMuon(std::span<const MuonTensors> matrices, double beta, const Backend& backend);

}  // namespace inr
