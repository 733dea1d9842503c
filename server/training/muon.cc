#include "server/training/muon.h"

#include <cmath>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/addmm.h"

#include "server/kernels/cpu/tile.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

// Newton-Schulz iterations, as odd polynomials of the singular values. They are minimax fits, which together take any
// from 0.04 to 1 to within 0.3 of 1. More iterations gain nothing here.
constexpr double kIterations[][3] = {{6.9295, -18.4579, 12.9008}, {2.6997, -1.9759, 0.4390}};

void Step(const MuonTensors& matrix, double beta, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  matrix.momentum.lerp_(matrix.gradient, 1 - beta);
  at::Tensor x = matrix.gradient.lerp_(matrix.momentum, beta);
  const bool tall = x.size(0) > x.size(1);
  if (tall) x = x.t();
  x = x.div_(x.norm() + 1e-30).to(type);
  // The root of the Gram matrix's norm bounds the singular values more tightly.
  at::Tensor gram = x.mm(x.t());
  const at::Tensor bound = gram.norm() + 1e-30;
  gram.div_(bound);
  x = x / bound.sqrt();
  for (const auto& [linear, cubic, quintic] : kIterations) {
    if (!gram.defined()) gram = x.mm(x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, cubic, quintic), x, linear);
    gram.reset();
  }
  matrix.value.addcmul_(tall ? x.t() : x, matrix.rate, -std::sqrt(x.size(1)));
  matrix.gradient.zero_();
}

}  // namespace

void ApplyMuon(std::span<const MuonTensors> matrices, double beta, const Backend& backend) {
  if (backend.device->is_gpu()) {
    for (const MuonTensors& matrix : matrices) Step(matrix, beta, at::kBFloat16);
    return;
  }
  backend.compute().ParallelFor(std::ssize(matrices), [&](int64_t index) {
    UseLibTorchOnThisThread();
    Step(matrices[index], beta, kernels::HasBfloat16() ? at::kBFloat16 : at::kFloat);
  });
}

}  // namespace inr
