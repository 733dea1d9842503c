#include "server/training/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "ATen/ops/zeros.h"

#include "server/training/muon.h"

namespace inr {
namespace {

// A narrower matrix, such as a first or last layer, has nothing to gain from Muon.
constexpr int64_t kNarrowestMatrix = 8;

// Shares of the budget.
constexpr double kPruningBegins = 0.3;
constexpr double kPruningEnds = 0.9;

}  // namespace

Optimizer::Optimizer(v1::TrainingOptions options, Parameters& parameters, const Backend& backend)
    : options_(std::move(options)),
      parameters_(parameters),
      backend_(backend),
      schedule_(options_),
      zeros_fixed_(at::zeros({1}, at::kLong)),
      steps_(std::ranges::distance(parameters), backend.memory()),
      matrix_rates_(std::ranges::distance(parameters), backend.memory()),
      selection_(1, backend.memory()),
      threshold_(at::zeros({}, backend.memory())) {}

bool Optimizer::UsesMuon(const Parameter& parameter) const {
  return options_.optimizer() == v1::TrainingOptions::MUON && parameter.matrix_bound > 0 &&
         std::ranges::min(parameter.shape) >= kNarrowestMatrix;
}

Optimizer::Moments& Optimizer::MomentsOf(const Parameter& parameter) {
  Moments& moments = moments_[parameter.name];
  const at::IntArrayRef shape = parameter.value.sizes();
  if (moments.mean.defined() && moments.mean.sizes() == shape) return moments;
  const auto zeros_if = [&](bool needed) { return needed ? at::zeros(shape, backend_.memory()) : at::Tensor(); };
  return moments = {zeros_if(true), zeros_if(!UsesMuon(parameter)),
                    zeros_if(options_.optimizer() == v1::TrainingOptions::AMSGRAD), at::zeros({1}, at::kLong)};
}

NamedTensors Optimizer::state() {
  NamedTensors state = {{"zeros_fixed", zeros_fixed_}, {"schedule", schedule_.state()}};
  for (const Parameter& parameter : parameters_) {
    if (!parameter.trained) continue;
    const Moments& moments = MomentsOf(parameter);
    state[parameter.name + ".mean"] = moments.mean;
    state[parameter.name + ".mean_square"] = moments.mean_square;
    state[parameter.name + ".peak"] = moments.peak;
    state[parameter.name + ".steps"] = moments.steps;
  }
  std::erase_if(state, [](const auto& entry) { return !entry.second.defined(); });
  return state;
}

kernels::AdamStep Optimizer::PlanAdam(const Parameter& parameter, double rate, double share) {
  double beta1 = options_.beta1();
  double beta2 = options_.beta2();
  if (options_.schedule() == v1::TrainingOptions::LINEAR) {
    // In a fit of few steps, the usual momentum would still be swinging at the end.
    beta1 = std::min(beta1, std::max(1 - 20 * share, 0.65));
    if (parameter.group == Parameter::Group::kGrid) beta2 = std::min(beta2, 0.95);
  }
  double root_correction = 1;
  if (options_.optimizer() == v1::TrainingOptions::RMSPROP) {
    beta1 = 0;
  } else {
    const int64_t count = ++Elements<int64_t>(MomentsOf(parameter).steps)[0];
    root_correction = std::sqrt(1 - std::pow(beta2, count));
    rate *= root_correction / (1 - std::pow(beta1, count));
  }
  return {.rate = static_cast<float>(rate),
          .epsilon = static_cast<float>(options_.epsilon() * root_correction),
          .beta1 = static_cast<float>(beta1),
          .beta2 = static_cast<float>(beta2)};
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

  auto next_step = steps_.host().begin();
  auto next_matrix = matrix_rates_.host().begin();
  for (const Parameter& parameter : parameters_) {
    if (!parameter.trained) continue;
    const double length = parameter.phase_end - parameter.phase_begin;
    const double phase = ((from + to) / 2 - parameter.phase_begin) / length;
    const bool trains = phase >= 0 && phase < 1;
    double rate = trains ? schedule_.At(phase) * parameter.rate : 0;
    if (UsesMuon(parameter)) {
      *next_matrix++ = rate * options_.matrix_learning_rate() * parameter.matrix_bound / std::numbers::sqrt3;
      continue;
    }
    kernels::AdamStep& step = *next_step++ = {};
    if (!trains) continue;

    const bool is_grid = parameter.group == Parameter::Group::kGrid;
    rate *= is_grid ? options_.grid_learning_rate() : options_.learning_rate();
    if (parameter.role == Parameter::Role::kFirstWeight) rate *= options_.first_rate();
    if (parameter.role == Parameter::Role::kBias) rate *= options_.bias_rate();
    // On our own schedule coarse grids learn a little faster. They are also pulled less.
    if (options_.schedule() == v1::TrainingOptions::LINEAR) rate *= std::pow(parameter.importance, 0.2);
    step = PlanAdam(parameter, rate, (to - from) / length);
    if (!is_grid) continue;
    step.shrinkage = from < kPruningEnds ? options_.shrinkage() * rate / std::sqrt(parameter.importance) : 0;
    step.importance = parameter.importance;
    step.pruned = true;
    step.zeros_fixed = zeros_fixed != 0;
  }
  steps_.Upload();
  if (next_matrix != matrix_rates_.host().begin()) matrix_rates_.Upload();
}

void Optimizer::Apply() {
  std::vector<WeightedTensor> grids;
  std::vector<AdamTensors> tensors;
  std::vector<MuonTensors> matrices;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.trained) continue;
    if (parameter.group == Parameter::Group::kGrid) grids.push_back({parameter.value, parameter.importance});
    const Moments& moments = MomentsOf(parameter);
    if (UsesMuon(parameter)) {
      matrices.push_back({parameter.value, GradientOf(parameter.value), moments.mean,
                          matrix_rates_.tensor().view(at::kFloat)[std::ssize(matrices)]});
    } else {
      tensors.push_back(
          {parameter.value, GradientOf(parameter.value), moments.mean, moments.mean_square, moments.peak});
    }
  }
  if (options_.kept_entries() > 0 && !grids.empty()) SelectThreshold(grids, selection_, threshold_, backend_);
  ApplyAdam(tensors, steps_, threshold_, backend_);
  ApplyMuon(matrices, options_.beta1(), backend_);
}

}  // namespace inr
