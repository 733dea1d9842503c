#pragma once

#include <cstdint>
#include <optional>

#include "inr/v1/array.pb.h"

#include "server/kernels/rescale.h"
#include "server/networks/field.h"

namespace inr {

// A trained field that answers in its signal's units. Integer pictures are clamped to 0 to 1. Thread-safe.
class Predictor {
 public:
  // `field` must outlive this, and its parameters must not change.
  Predictor(const Field& field, const v1::Domain& domain, const Backend& backend);

  // Cuts `count` points into pieces that suit the device, and calls `piece` with each one's first point and size: in
  // parallel on a CPU.
  void ForEachPiece(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> piece) const;

  // Maps one piece's `count` x d coordinates from 0 to 1 to `count` x channels values. Both are in the host's memory.
  void Predict(const float* points, int64_t count, float* values) const;

  const Backend& backend() const { return backend_; }
  Compute compute() const { return backend_.compute(); }

 private:
  const Field& field_;
  Backend backend_;
  // On a CPU, queries on a field that is one Chain never enter LibTorch.
  std::optional<KernelChain> chain_;
  int dimensions_;
  int channels_;
  kernels::Rescaling to_units_;
  double knee_;
  bool snaps_alpha_;
};

}  // namespace inr
