#pragma once

#include <cstdint>
#include <functional>
#include <vector>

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

  // Takes from 1 to `max_steps` steps: one on a CPU, and on a GPU a few milliseconds' worth, waiting for it only after
  // the last. OUT_OF_RANGE if the loss is no longer finite.
  absl::Status Run(int64_t max_steps = 1);
  bool budget_spent() const { return SpentAfter(0) >= 1; }
  v1::Progress progress() const;
  // How the next step computes.
  const Backend& backend() const { return backend_; }

  // Everything that the next step depends on. The tensors are shared with the trainer, not copied.
  NamedTensors Checkpoint();
  // Copies from a checkpoint of the same field and task.
  absl::Status Restore(const NamedTensors& checkpoint);

 private:
  // Kept in a tensor, so that it is checkpointed like the rest.
  struct Counters {
    double steps;
    double seconds;
    double seconds_per_step;     // Recently.
    double loss;                 // Recently.
    double bfloat16_too_coarse;  // 0 or 1.
  };
  Counters& counters() const { return *static_cast<Counters*>(counters_.data_ptr()); }

  // The share of the budget that is spent after `steps` more.
  double SpentAfter(int64_t steps) const;
  // Sets the backend's arithmetic from the options and the counters.
  void ChooseArithmetic();
  // Leaves bfloat16 for good if it makes no difference, or too much.
  void CheckBfloat16();
  // Queues everything of a step that happens on the device.
  void QueueStep();
  // The same, from a recording once the parameters have stayed in place, and the step has not `changed`, for a few
  // steps.
  void QueueOrReplayStep(bool changed);

  v1::FitOptions options_;
  Parameters& parameters_;
  Field& field_;
  Task& task_;
  Backend backend_;
  Optimizer optimizer_;
  at::Tensor counters_;
  Uploaded<int64_t> index_;
  at::Tensor loss_;

  std::vector<at::Tensor> last_values_;  // The parameters of the last step.
  int steps_in_place_ = 0;
  std::function<void()> replay_;
};

}  // namespace inr
