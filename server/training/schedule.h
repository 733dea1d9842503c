#pragma once

#include <cstdint>

#include "ATen/core/Tensor.h"
#include "inr/v1/training.pb.h"

namespace inr {

// The learning rate over a fit, relative to its peak.
class Schedule {
 public:
  explicit Schedule(const v1::TrainingOptions& options);

  // `progress` runs from 0 to 1.
  double At(double progress) const;
  // Takes the loss of the last of `steps` more steps.
  void Observe(double loss, int64_t steps);

  // What a checkpoint needs. Resuming writes into it.
  const at::Tensor& state() const { return plateau_; }

 private:
  struct Plateau {
    double best_loss;
    double steps_since;
    double rate;
  };
  Plateau& plateau() const { return *static_cast<Plateau*>(plateau_.data_ptr()); }

  v1::TrainingOptions::Schedule kind_;
  double decay_;
  double lowest_;
  at::Tensor plateau_;
};

}  // namespace inr
