#include "server/training/muon.h"

#include <cmath>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/addmm.h"

#include "server/kernels/cpu/tile.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

void Step(const MuonTensors& matrix, double beta, at::ScalarType type) {
  const at::NoGradGuard no_gradients;
  matrix.momentum.lerp_(matrix.gradient, 1 - beta);
  at::Tensor x = matrix.gradient.lerp_(matrix.momentum, beta);
  const bool tall = x.size(0) > x.size(1);
  if (tall) x = x.t();
  x = x.div_(x.norm() + 1e-30).to(type);
  for (int i = 0; i < 2; ++i) {
    const at::Tensor gram = x.mm(x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, -4.775, 2.0315), x, 3.4445);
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
