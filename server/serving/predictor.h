#pragma once

#include <cstdint>
#include <optional>

#include "inr/v1/array.pb.h"
#include "inr/v1/query.pb.h"

#include "server/kernels/cpu/chain_program.h"
#include "server/kernels/rescale.h"
#include "server/networks/field.h"

namespace inr {

// One level of a trained field, which answers in its signal's units. Integer pictures are clamped to 0 to 1.
// Thread-safe.
class Predictor {
 public:
  using Derivative = v1::QueryRequest::Derivative;

  // `field` must outlive this, and its parameters must not change. Making the field's Chain may take a while.
  Predictor(const Field& field, const v1::Domain& domain, const Backend& backend,
            std::optional<int> level = std::nullopt);

  // Cuts `count` points into pieces that suit the device, and calls `piece` with each one's first point and size,
  // perhaps in parallel.
  void ForEachPiece(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> piece,
                    Derivative derivative = v1::QueryRequest::DERIVATIVE_UNSPECIFIED) const;

  // Maps one piece's `count` x d coordinates from 0 to 1 to `count` x channels values. Both are in the host's memory.
  // Throws std::overflow_error if the field gives a value that is not finite.
  void Predict(const float* points, int64_t count, float* values) const;
  // The same for a gradient, which is `count` x channels x d, or a Laplacian. They are of the values before the clamp.
  void Differentiate(Derivative derivative, const float* points, int64_t count, float* values) const;

  const Backend& backend() const { return backend_; }
  Compute compute() const { return backend_.compute(); }
  // The size of the tensors of the Chain that it keeps, some of which may be the field's parameters.
  int64_t chain_bytes() const;

 private:
  at::Tensor Upload(const float* points, int64_t count) const;
  at::Tensor Evaluate(const at::Tensor& position, const Backend& backend) const;

  const Field& field_;
  Backend backend_;
  std::optional<int> level_;
  std::optional<Chain> chain_;
  // On a CPU, the values and gradients of a field that is one Chain never enter LibTorch.
  std::optional<KernelChain> kernel_;
  std::optional<kernels::ChainProgram> program_;
  std::optional<kernels::ChainProgram> gradient_program_;
  int dimensions_;
  int channels_;
  kernels::Rescaling to_units_;
  double knee_;
  bool snaps_alpha_;
};

}  // namespace inr
