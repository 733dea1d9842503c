#include "server/training/schedule.h"

#include <algorithm>
#include <cmath>

#include "ATen/ops/empty.h"

namespace inr {
namespace {

// A share of the budget.
constexpr double kWarmUp = 0.02;

// A plateau is more than kPatience steps in which the loss has not fallen below its best by this share.
constexpr double kImprovement = 1e-4;
constexpr double kPatience = 100;
constexpr double kLowestRate = 1e-5;

}  // namespace

Schedule::Schedule(const v1::TrainingOptions& options)
    : kind_(options.schedule()),
      decay_(options.decay()),
      lowest_(kLowestRate / std::max(options.learning_rate(), kLowestRate)),
      plateau_(at::empty({sizeof(Plateau) / sizeof(double)}, at::kDouble)) {
  plateau() = {.best_loss = HUGE_VAL, .steps_since = 0, .rate = 1};
}

double Schedule::At(double progress) const {
  if (kind_ == v1::TrainingOptions::EXPONENTIAL) return std::pow(decay_, progress);
  if (kind_ == v1::TrainingOptions::PLATEAU) return plateau().rate;
  return std::min(progress / kWarmUp, 1.0) * (1 - progress);
}

void Schedule::Observe(double loss, int64_t steps) {
  Plateau& now = plateau();
  now.steps_since += steps;
  if (loss < now.best_loss * (1 - kImprovement)) {
    now = {loss, 0, now.rate};
  } else if (now.steps_since > kPatience) {
    now = {now.best_loss, 0, std::max(now.rate * decay_, lowest_)};
  }
}

}  // namespace inr
