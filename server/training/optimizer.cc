#include "server/training/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ATen/ops/zeros.h"

#include "server/kernels/adam.h"
#include "server/serving/packing.h"

namespace inr {
namespace {

constexpr int64_t kValuesPerTask = 1 << 15;

// Shares of the budget.
constexpr double kWarmUp = 0.02;
constexpr double kPruningBegins = 0.3;
constexpr double kPruningEnds = 0.9;

// The learning rate relative to its peak.
double Schedule(double progress) { return std::min(progress / kWarmUp, 1.0) * (1 - progress); }

}  // namespace

Optimizer::Optimizer(v1::TrainingOptions options, Parameters& parameters, Compute compute)
    : options_(std::move(options)),
      parameters_(parameters),
      compute_(compute),
      zeros_fixed_(at::zeros({1}, at::kLong)) {}

Optimizer::Moments& Optimizer::MomentsOf(const Parameter& parameter) {
  Moments& moments = moments_[parameter.name];
  const at::IntArrayRef shape = parameter.value.sizes();
  if (!moments.mean.defined() || moments.mean.sizes() != shape)
    moments = {at::zeros(shape), at::zeros(shape), at::zeros({1}, at::kLong)};
  return moments;
}

NamedTensors Optimizer::state() {
  NamedTensors state = {{"zeros_fixed", zeros_fixed_}};
  for (const Parameter& parameter : parameters_) {
    const Moments& moments = MomentsOf(parameter);
    state[parameter.name + ".mean"] = moments.mean;
    state[parameter.name + ".mean_square"] = moments.mean_square;
    state[parameter.name + ".steps"] = moments.steps;
  }
  return state;
}

float Optimizer::Threshold(double progress) const {
  if (progress <= kPruningBegins) return 0;
  // The count falls quickly at first, after Zhu and Gupta (2017). It is estimated from a sample, and so ends a little
  // high.
  const int64_t entries = parameters_.count(Parameter::Group::kGrid);
  const double remaining = std::max(0.0, (kPruningEnds - progress) / (kPruningEnds - kPruningBegins));
  const double goal = 1.02 * options_.kept_entries();
  // A stride that shares no factor with the number of features.
  const int64_t stride = entries / 16384 / 6 * 6 + 1;
  return PruningThreshold(parameters_, std::llround(goal + (entries - goal) * remaining * remaining), stride);
}

void Optimizer::Step(double from, double to) {
  const bool prunes = options_.kept_entries() > 0;
  int64_t& zeros_fixed = Elements<int64_t>(zeros_fixed_)[0];
  if (prunes && zeros_fixed == 0 && from >= kPruningEnds) {
    Prune(parameters_, options_.kept_entries());
    zeros_fixed = 1;
  }
  const float threshold = prunes && zeros_fixed == 0 ? Threshold(to) : 0;

  struct Update {
    kernels::AdamStep step;
    int64_t count;
    float *value, *gradient, *mean, *mean_square;
  };
  std::vector<Update> updates;
  const double progress = (from + to) / 2;
  // In a fit of few steps, the usual momentum would still be swinging at the end.
  const auto beta1 = static_cast<float>(1 - std::clamp(20 * (to - from), 0.1, 0.35));
  for (const Parameter& parameter : parameters_) {
    const double phase = (progress - parameter.phase_begin) / (parameter.phase_end - parameter.phase_begin);
    const at::Tensor& gradient = GradientOf(parameter.value);
    if (phase < 0 || phase >= 1) {
      gradient.zero_();
      continue;
    }
    const Moments& moments = MomentsOf(parameter);
    kernels::AdamStep step{.rate = static_cast<float>(Schedule(phase) * options_.learning_rate()),
                           .beta1 = beta1,
                           .beta2 = 0.99F,
                           .epsilon = 1e-15F,
                           .step = ++Elements<int64_t>(moments.steps)[0]};
    if (parameter.group == Parameter::Group::kGrid) {
      // Coarse grids learn a little faster, and are pulled less.
      step.rate = Schedule(phase) * options_.grid_learning_rate() * std::pow(parameter.importance, 0.2);
      step.beta2 = 0.95F;
      step.shrinkage = from < kPruningEnds ? options_.shrinkage() * step.rate / std::sqrt(parameter.importance) : 0;
      step.threshold = threshold / parameter.importance;
      step.keep_zeros = zeros_fixed != 0;
    }
    for (int64_t first = 0; first < gradient.numel(); first += kValuesPerTask) {
      updates.push_back({step, std::min(kValuesPerTask, gradient.numel() - first), &Elements(parameter.value)[first],
                         &Elements(gradient)[first], &Elements(moments.mean)[first],
                         &Elements(moments.mean_square)[first]});
    }
  }
  compute_.ParallelFor(std::ssize(updates), [&](int64_t index) {
    const Update& update = updates[index];
    kernels::Adam(update.step, update.count, update.value, update.gradient, update.mean, update.mean_square);
  });
}

}  // namespace inr
