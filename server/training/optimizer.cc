#include "server/training/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ATen/ops/zeros.h"

namespace inr {
namespace {

constexpr double kEpsilon = 1e-15;

// Shares of the budget.
constexpr double kWarmUp = 0.02;
constexpr double kPruningBegins = 0.3;
constexpr double kPruningEnds = 0.9;

// The learning rate relative to its peak.
double Schedule(double progress) { return std::min(progress / kWarmUp, 1.0) * (1 - progress); }

}  // namespace

Optimizer::Optimizer(v1::TrainingOptions options, Parameters& parameters, const Backend& backend)
    : options_(std::move(options)),
      parameters_(parameters),
      backend_(backend),
      zeros_fixed_(at::zeros({1}, at::kLong)),
      steps_(std::ranges::distance(parameters), backend.memory()),
      selection_(1, backend.memory()),
      threshold_(at::zeros({}, backend.memory())) {}

Optimizer::Moments& Optimizer::MomentsOf(const Parameter& parameter) {
  Moments& moments = moments_[parameter.name];
  const at::IntArrayRef shape = parameter.value.sizes();
  if (!moments.mean.defined() || moments.mean.sizes() != shape)
    moments = {at::zeros(shape, backend_.memory()), at::zeros(shape, backend_.memory()), at::zeros({1}, at::kLong)};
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

kernels::Selection Optimizer::GradualSelection(double progress) const {
  if (progress <= kPruningBegins) return {};
  // The count falls quickly at first, after Zhu and Gupta (2017). It is estimated from a sample, and so ends a little
  // high.
  const int64_t entries = parameters_.count(Parameter::Group::kGrid);
  const double remaining = std::max(0.0, (kPruningEnds - progress) / (kPruningEnds - kPruningBegins));
  const double goal = 1.02 * options_.kept_entries();
  // A stride that shares no factor with the number of features.
  const int64_t stride = entries / 16384 / 6 * 6 + 1;
  return {.rank = std::llround(goal + (entries - goal) * remaining * remaining) / stride, .stride = stride};
}

void Optimizer::Plan(double from, double to) {
  int64_t& zeros_fixed = Elements<int64_t>(zeros_fixed_)[0];
  if (options_.kept_entries() > 0) {
    const bool fix_now = zeros_fixed == 0 && from >= kPruningEnds;
    const kernels::Selection exact{.rank = options_.kept_entries(), .stride = 1};
    selection_.host()[0] = fix_now ? exact : zeros_fixed == 0 ? GradualSelection(to) : kernels::Selection{};
    selection_.Upload();
    if (fix_now) zeros_fixed = 1;
  }

  // In a fit of few steps, the usual momentum would still be swinging at the end.
  const double beta1 = 1 - std::clamp(20 * (to - from), 0.1, 0.35);
  auto next = steps_.host().begin();
  for (const Parameter& parameter : parameters_) {
    kernels::AdamStep& step = *next++ = {};
    const double phase = ((from + to) / 2 - parameter.phase_begin) / (parameter.phase_end - parameter.phase_begin);
    if (phase < 0 || phase >= 1) continue;

    const bool is_grid = parameter.group == Parameter::Group::kGrid;
    // Coarse grids learn a little faster, and are pulled less.
    const double rate = Schedule(phase) * (is_grid ? options_.grid_learning_rate() * std::pow(parameter.importance, 0.2)
                                                   : options_.learning_rate());
    const double beta2 = is_grid ? 0.95 : 0.99;
    const int64_t count = ++Elements<int64_t>(MomentsOf(parameter).steps)[0];
    const double root_correction = std::sqrt(1 - std::pow(beta2, count));
    step.rate = rate * root_correction / (1 - std::pow(beta1, count));
    step.epsilon = kEpsilon * root_correction;
    step.beta1 = beta1;
    step.beta2 = beta2;
    if (!is_grid) continue;
    step.shrinkage = from < kPruningEnds ? options_.shrinkage() * rate / std::sqrt(parameter.importance) : 0;
    step.importance = parameter.importance;
    step.pruned = true;
    step.zeros_fixed = zeros_fixed != 0;
  }
  steps_.Upload();
}

void Optimizer::Apply() {
  std::vector<WeightedTensor> grids;
  std::vector<AdamTensors> tensors;
  for (const Parameter& parameter : parameters_) {
    if (parameter.group == Parameter::Group::kGrid) grids.push_back({parameter.value, parameter.importance});
    const Moments& moments = MomentsOf(parameter);
    tensors.push_back({parameter.value, GradientOf(parameter.value), moments.mean, moments.mean_square});
  }
  if (options_.kept_entries() > 0 && !grids.empty()) SelectThreshold(grids, selection_, threshold_, backend_);
  ApplyAdam(tensors, steps_, threshold_, backend_);
}

}  // namespace inr
