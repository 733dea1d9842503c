#include "server/training/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "ATen/CPUGeneratorImpl.h"
#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"

#include "server/kernels/cpu/tile.h"
#include "server/recipes/recipe.h"

namespace inr {
namespace {

constexpr char kValuePrefix[] = "value/";
// Places the first step in a time budget.
constexpr double kGuessedSecondsPerSample = 3e-8;
constexpr double kGpuSecondsPerWait = 0.01;
// LibTorch allocates and initialises on first use, which cannot be recorded.
constexpr int kStepsBeforeRecording = 2;
// Noise of this share of the loss costs 0.065 dB.
constexpr double kMostRoundingNoise = 0.015;
constexpr int64_t kStepsPerRoundingCheck = 32;

}  // namespace

Trainer::Trainer(const v1::FitOptions& options, Parameters& parameters, Field& field, Task& task, Backend backend)
    : options_(options),
      parameters_(parameters),
      field_(field),
      task_(task),
      backend_(backend),
      optimizer_(options.training(), parameters, backend),
      counters_(at::zeros({sizeof(Counters) / sizeof(double)}, at::kDouble)),
      index_(1, backend.memory()),
      loss_(at::zeros({}, backend.memory())) {
  counters().seconds_per_step = options.batch_size() * kGuessedSecondsPerSample;
  ChooseArithmetic();
}

void Trainer::ChooseArithmetic() {
  const v1::TrainingOptions::Arithmetic asked = options_.training().arithmetic();
  const bool tries_bfloat16 = asked == v1::TrainingOptions::AUTO && !backend_.device->is_gpu() &&
                              kernels::HasBfloat16() && counters().bfloat16_too_coarse == 0;
  backend_.arithmetic = asked == v1::TrainingOptions::SINGLE                   ? Arithmetic::kSingle
                        : asked == v1::TrainingOptions::HALF || tries_bfloat16 ? Arithmetic::kHalf
                                                                               : Arithmetic::kNative;
}

void Trainer::CheckBfloat16() {
  const at::NoGradGuard no_gradients;
  double noise = 0;
  if (const std::optional<Chain> chain = field_.AsChain(std::nullopt, backend_)) {
    const int64_t inputs = chain->grid ? chain->grid->layout.dimensions : chain->layers.front().weight.size(-1);
    const at::Tensor points = at::empty({256, inputs}).uniform_(0, 1, at::detail::createCPUGenerator(0));
    Backend exact = backend_;
    exact.arithmetic = Arithmetic::kSingle;
    noise = (RunChain(*chain, points, backend_) - RunChain(*chain, points, exact)).square().mean().item<double>();
  }
  if (noise > 0 && noise < kMostRoundingNoise * counters().loss) return;
  counters().bfloat16_too_coarse = 1;
  ChooseArithmetic();
}

double Trainer::SpentAfter(int64_t steps) const {
  const Counters& now = counters();
  const double of_steps = options_.has_steps() ? (now.steps + steps) / options_.steps() : 0;
  const double of_time =
      options_.has_time() ? (now.seconds + steps * now.seconds_per_step) / BudgetSeconds(options_) : 0;
  return std::min(1.0, std::max(of_steps, of_time));
}

void Trainer::QueueStep() {
  loss_.copy_(task_.Backpropagate(field_, {index_, options_.seed(), options_.batch_size(), backend_}));
  if (const at::Tensor penalty = field_.Penalty(); penalty.defined()) penalty.backward();
  optimizer_.Apply();
}

void Trainer::QueueOrReplayStep(bool changed) {
  // The plain forms read their settings on the host.
  if (!task_.replayable() || backend_.form == Form::kPlain || !backend_.device->trusts_all()) return QueueStep();
  if (changed || !std::ranges::equal(parameters_, last_values_, &at::Tensor::is_same, &Parameter::value)) {
    last_values_.clear();
    for (const Parameter& parameter : parameters_) last_values_.push_back(parameter.value);
    steps_in_place_ = 0;
    replay_ = nullptr;
  }
  if (replay_ == nullptr && steps_in_place_++ == kStepsBeforeRecording)
    replay_ = backend_.device->Record([this] { QueueStep(); });
  replay_ == nullptr ? QueueStep() : replay_();
}

absl::Status Trainer::Run(int64_t max_steps) {
  const auto start = std::chrono::steady_clock::now();
  Counters& now = counters();
  // The first steps say little about the rest, so a run at most doubles the steps so far.
  const double wanted = backend_.device->is_gpu() ? std::min(kGpuSecondsPerWait / now.seconds_per_step, now.steps) : 1;
  int64_t steps = 0;
  do {
    index_.host()[0] = static_cast<int64_t>(now.steps) + steps;
    index_.Upload();
    task_.BeforeStep({index_, options_.seed(), options_.batch_size(), backend_}, SpentAfter(steps));
    optimizer_.Plan(SpentAfter(steps), SpentAfter(steps + 1));
    QueueOrReplayStep(field_.BeforeStep((SpentAfter(steps) + SpentAfter(steps + 1)) / 2, backend_));
    const at::NoGradGuard no_gradients;
    field_.AfterStep(SpentAfter(++steps));
  } while (steps < max_steps && steps < wanted && SpentAfter(steps) < 1);

  const auto loss = loss_.item<double>();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  now.loss = std::lerp(now.loss, loss, now.steps == 0 || steps > 1 ? 1 : 0.5);
  now.steps += steps;
  now.seconds += seconds;
  now.seconds_per_step =
      std::lerp(now.seconds_per_step, seconds / steps, std::max(steps > 1 ? 0.5 : 0.05, 1 / now.steps));
  optimizer_.Observe(loss, steps);
  if (options_.training().arithmetic() == v1::TrainingOptions::AUTO && backend_.arithmetic == Arithmetic::kHalf &&
      (static_cast<int64_t>(now.steps) % kStepsPerRoundingCheck == 1 || budget_spent())) {
    CheckBfloat16();
  }
  if (std::isfinite(loss)) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the fit diverged at step ", now.steps, ": its loss is ", loss, "; try a lower learning rate"));
}

v1::Progress Trainer::progress() const {
  const Counters& now = counters();
  v1::Progress progress;
  if (now.steps == 0) return progress;
  progress.set_step(static_cast<int64_t>(now.steps));
  progress.set_train_seconds(now.seconds);
  progress.set_loss(now.loss);
  progress.set_psnr(task_.PsnrOfLoss(now.loss));
  progress.set_samples_per_second(SamplesPerStep(options_) / now.seconds_per_step);
  progress.set_fraction(SpentAfter(0));
  const double by_steps = options_.has_steps() ? (options_.steps() - now.steps) * now.seconds_per_step : HUGE_VAL;
  const double by_time = options_.has_time() ? BudgetSeconds(options_) - now.seconds : HUGE_VAL;
  progress.set_seconds_left(std::max(0.0, std::min(by_steps, by_time)));
  return progress;
}

NamedTensors Trainer::Checkpoint() {
  NamedTensors checkpoint = {{"counters", counters_}};
  for (const Parameter& parameter : parameters_) checkpoint[kValuePrefix + parameter.name] = parameter.value.detach();
  for (const auto& [name, tensor] : optimizer_.state()) checkpoint["optimizer/" + name] = tensor;
  for (const auto& [name, tensor] : task_.state()) checkpoint["task/" + name] = tensor;
  return checkpoint;
}

absl::Status Trainer::Restore(const NamedTensors& checkpoint) {
  // A field may have resized its parameters since it was built.
  for (Parameter& parameter : parameters_) {
    const auto saved = checkpoint.find(kValuePrefix + parameter.name);
    if (saved != checkpoint.end())
      parameter.value =
          at::empty(saved->second.sizes(), parameter.value.options()).set_requires_grad(parameter.trained);
  }
  for (const auto& [name, tensor] : Checkpoint()) {
    const auto saved = checkpoint.find(name);
    if (saved == checkpoint.end() || saved->second.sizes() != tensor.sizes()) {
      return absl::DataLossError(absl::StrCat("the checkpoint has no ", name, " of the right shape"));
    }
    tensor.copy_(saved->second);
  }
  ChooseArithmetic();
  return absl::OkStatus();
}

}  // namespace inr
