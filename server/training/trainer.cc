#include "server/training/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"

#include "server/training/budget.h"

namespace inr {
namespace {

constexpr char kValuePrefix[] = "value/";

}  // namespace

Trainer::Trainer(const v1::FitOptions& options, Parameters& parameters, Field& field, Task& task, Backend backend)
    : options_(options),
      parameters_(parameters),
      field_(field),
      task_(task),
      backend_(backend),
      optimizer_(options.training(), parameters, backend.compute),
      counters_(at::zeros({sizeof(Counters) / sizeof(double)}, at::kDouble)) {}

double Trainer::SpentAfter(int steps) const {
  const Counters& now = counters();
  const double of_steps = options_.has_steps() ? (now.steps + steps) / options_.steps() : 0;
  const double of_time =
      options_.has_time() ? (now.seconds + steps * now.seconds_per_step) / BudgetSeconds(options_) : 0;
  return std::min(1.0, std::max(of_steps, of_time));
}

absl::Status Trainer::Step() {
  const auto start = std::chrono::steady_clock::now();
  Counters& now = counters();
  const auto index = static_cast<int64_t>(now.steps);
  const auto loss =
      task_.Backpropagate(field_, {index, options_.seed(), options_.batch_size(), backend_}).item<double>();
  if (!std::isfinite(loss)) {
    return absl::OutOfRangeError(
        absl::StrCat("the fit diverged at step ", index + 1, ": its loss is ", loss, "; try a lower learning rate"));
  }
  if (const at::Tensor penalty = field_.Penalty(); penalty.defined()) penalty.backward();

  const auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  if (index == 0) now.seconds_per_step = elapsed();
  {
    const at::NoGradGuard no_gradients;
    optimizer_.Step(SpentAfter(0), SpentAfter(1));
    field_.AfterStep(SpentAfter(1));
  }

  const double seconds = elapsed();
  now.steps += 1;
  now.seconds += seconds;
  now.seconds_per_step = std::lerp(now.seconds_per_step, seconds, std::max(0.05, 1 / now.steps));
  now.loss = std::lerp(now.loss, loss, index == 0 ? 1 : 0.5);
  return absl::OkStatus();
}

v1::Progress Trainer::progress() const {
  const Counters& now = counters();
  v1::Progress progress;
  if (now.steps == 0) return progress;
  progress.set_step(static_cast<int64_t>(now.steps));
  progress.set_train_seconds(now.seconds);
  progress.set_loss(now.loss);
  progress.set_psnr(task_.PsnrOfLoss(now.loss));
  progress.set_samples_per_second(options_.batch_size() / now.seconds_per_step);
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
    if (saved != checkpoint.end()) parameter.value = at::empty(saved->second.sizes()).set_requires_grad(true);
  }
  for (const auto& [name, tensor] : Checkpoint()) {
    const auto saved = checkpoint.find(name);
    if (saved == checkpoint.end() || saved->second.sizes() != tensor.sizes()) {
      return absl::DataLossError(absl::StrCat("the checkpoint has no ", name, " of the right shape"));
    }
    tensor.copy_(saved->second);
  }
  return absl::OkStatus();
}

}  // namespace inr
