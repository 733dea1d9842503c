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
  static const int v = getenv("NV") ? atoi(getenv("NV")) : 0;
  at::Tensor gram = x.mm(x.t());
  if (v > 0) {
    const at::Tensor bound = gram.norm() + 1e-30;
    gram.div_(bound);
    x = x / bound.sqrt();
  }
  static const double K[3][2][3] = {{{3.4445, -4.775, 2.0315}, {3.4445, -4.775, 2.0315}},
                                    {{3.4445, -4.775, 2.0315}, {3.4445, -4.775, 2.0315}},
                                    {{6.9295,-18.4579,12.9008},{2.6997,-1.9759,0.439}}};
  for (int i = 0; i < 2; ++i) {
    if (i > 0) gram = x.mm(x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, K[v][i][1], K[v][i][2]), x, K[v][i][0]);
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
