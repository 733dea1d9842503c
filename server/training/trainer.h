#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/options.pb.h"

#include "server/networks/field.h"
#include "server/tasks/task.h"
#include "server/training/optimizer.h"

namespace inr {

// Trains any field on any task within a budget of steps or time. Not thread-safe. LibTorch's exceptions pass through.
class Trainer {
 public:
  // Reads the budget, batch size, seed and training options. The parameters have values. All must outlive the trainer.
  Trainer(const v1::FitOptions& options, Parameters& parameters, Field& field, Task& task, Backend backend);

  // OUT_OF_RANGE if the loss is no longer finite.
  absl::Status Step();
  bool budget_spent() const { return SpentAfter(0) >= 1; }
  v1::Progress progress() const;

  // Everything that the next step depends on. The tensors are shared with the trainer, not copied.
  NamedTensors Checkpoint();
  // Copies from a checkpoint of the same field and task.
  absl::Status Restore(const NamedTensors& checkpoint);

 private:
  // Kept in a tensor, so that it is checkpointed like the rest.
  struct Counters {
    double steps;
    double seconds;
    double seconds_per_step;  // Recently.
    double loss;              // Recently.
  };
  Counters& counters() const { return *static_cast<Counters*>(counters_.data_ptr()); }

  // The share of the budget that is spent after `steps` more.
  double SpentAfter(int steps) const;

  v1::FitOptions options_;
  Parameters& parameters_;
  Field& field_;
  Task& task_;
  Backend backend_;
  Optimizer optimizer_;
  at::Tensor counters_;
};

}  // namespace inr
