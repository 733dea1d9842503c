#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "inr/v1/options.pb.h"

#include "server/tensors/parameters.h"
#include "server/training/schedule.h"
#include "server/training/update.h"

namespace inr {

// Adam and its relatives, on a schedule that stretches to the budget, and gradual pruning of the grids.
//
// Pruning has three stages. At first all entries train, pulled towards zero so that detail gathers in few of them.
// Then the weakest are zeroed at each step, more and more until `kept_entries` remain, and may grow back. Finally the
// zeros are fixed, and the rest train without the pull.
class Optimizer {
 public:
  Optimizer(v1::TrainingOptions options, Parameters& parameters, const Backend& backend);

  // Sets what the next Apply does. The step spans the shares `from` to `to` of the budget.
  void Plan(double from, double to);
  // Applies and clears the gradients. It can be recorded and replayed.
  void Apply();

  // Takes the loss of the last of `steps` more steps.
  void Observe(double loss, int64_t steps) { schedule_.Observe(loss, steps); }

  // The tensors that a checkpoint needs, named after their parameters. Resuming writes into them.
  NamedTensors state();

 private:
  struct Moments {
    at::Tensor mean;
    at::Tensor mean_square;  // Not for Muon.
    at::Tensor peak;         // Only for AMSGrad.
    at::Tensor steps;
  };
  // Starts afresh for a parameter that is new or has changed its shape.
  Moments& MomentsOf(const Parameter& parameter);
  bool UsesMuon(const Parameter& parameter) const;
  kernels::AdamStep PlanAdam(const Parameter& parameter, double rate, double share);
  // Which grid entries survive the step that ends at `progress`.
  kernels::Selection GradualSelection(double progress) const;

  v1::TrainingOptions options_;
  Parameters& parameters_;
  Backend backend_;
  Schedule schedule_;
  std::map<std::string, Moments> moments_;
  at::Tensor zeros_fixed_;
  Uploaded<kernels::AdamStep> steps_;  // In the order of the parameters that Adam trains.
  Uploaded<float> matrix_rates_;       // In that of Muon's.
  Uploaded<kernels::Selection> selection_;
  at::Tensor threshold_;
};

}  // namespace inr
