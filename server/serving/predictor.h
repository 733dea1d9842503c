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
  Predictor(const Field& field, const v1::Domain& domain, Compute compute);

  // Maps `count` x d coordinates from 0 to 1 to `count` x channels values, on the calling thread.
  void Predict(const float* points, int64_t count, float* values) const;

  // A good `count` for one task of the pool.
  int64_t points_per_task() const { return points_per_task_; }
  Compute compute() const { return compute_; }

 private:
  const Field& field_;
  // Queries on a field that is one Chain never enter LibTorch.
  std::optional<KernelChain> chain_;
  Compute compute_;
  int64_t points_per_task_ = 1024;
  int dimensions_;
  int channels_;
  kernels::Rescaling to_units_;
};

}  // namespace inr
