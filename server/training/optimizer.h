#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "inr/v1/options.pb.h"

#include "server/base/compute_pool.h"
#include "server/tensors/parameters.h"

namespace inr {

// Adam with a warm-up and a decay that stretch to the budget, and gradual pruning of the grids.
//
// Pruning has three stages. At first all entries train, pulled towards zero so that detail gathers in few of them.
// Then the weakest are zeroed at each step, more and more until `kept_entries` remain, and may grow back. Finally the
// zeros are fixed, and the rest train without the pull.
class Optimizer {
 public:
  Optimizer(v1::TrainingOptions options, Parameters& parameters, Compute compute);

  // Applies and clears the gradients. The step spans the shares `from` to `to` of the budget.
  void Step(double from, double to);

  // The tensors that a checkpoint needs, named after their parameters. Resuming writes into them.
  NamedTensors state();

 private:
  struct Moments {
    at::Tensor mean;
    at::Tensor mean_square;
    at::Tensor steps;
  };
  // Starts afresh for a parameter that is new or has changed its shape.
  Moments& MomentsOf(const Parameter& parameter);
  // The weight below which grid entries are zeroed in the step that ends at `progress`.
  float Threshold(double progress) const;

  v1::TrainingOptions options_;
  Parameters& parameters_;
  Compute compute_;
  std::map<std::string, Moments> moments_;
  at::Tensor zeros_fixed_;
};

}  // namespace inr
