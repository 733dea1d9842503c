#include "server/training/plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "absl/strings/str_join.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/networks/option_fields.h"
#include "server/tasks/task.h"
#include "server/tensors/guarded.h"
#include "server/training/architectures.h"
#include "server/training/budget.h"
#include "server/training/recipes.h"

namespace inr {
namespace {

constexpr std::string_view kAuto = "auto";
constexpr double kMaxSeconds = 7 * 24 * 3600;
constexpr int64_t kMaxSteps = 1'000'000'000;

template <typename Kinds>
std::string Names(const Kinds& kinds) {
  return absl::StrJoin(kinds, ", ", [](std::string* out, const auto& kind) { absl::StrAppend(out, kind.name); });
}

absl::Status CheckBudget(const v1::FitOptions& options) {
  if (options.has_steps() && (options.steps() < 1 || options.steps() > kMaxSteps)) {
    return Invalid("steps is ", options.steps(), ", but must be from 1 to ", kMaxSteps);
  }
  if (options.has_time() && !(BudgetSeconds(options) > 0 && BudgetSeconds(options) <= kMaxSeconds &&
                              options.time().nanos() >= 0 && options.time().nanos() < 1'000'000'000)) {
    return Invalid("time is ", BudgetSeconds(options), " s, but must be above 0 and at most a week");
  }
  if (options.has_target_psnr() && !(options.target_psnr() > 0 && options.target_psnr() <= 200)) {
    return Invalid("target_psnr is ", options.target_psnr(), ", but must be above 0 and at most 200");
  }
  if (options.has_max_parameters() && options.max_parameters() < 1) {
    return Invalid("max_parameters is ", options.max_parameters(), ", but must be positive");
  }
  if (!(options.hold_out() >= 0 && options.hold_out() <= 0.9)) {
    return Invalid("hold_out is ", options.hold_out(), ", but must be from 0 to 0.9");
  }
  if (options.has_batch_size() && (options.batch_size() < 1 || options.batch_size() > limits::kBatchSize)) {
    return Invalid("batch_size is ", options.batch_size(), ", but must be from 1 to ", limits::kBatchSize);
  }
  return absl::OkStatus();
}

// Sets the architecture's encoding and network, and moves the user's settings into them.
absl::Status Select(const ArchitectureKind& kind, v1::FitOptions& options) {
  const auto encoding = options.encoding().kind_case();
  const auto network = options.network().kind_case();
  options.set_architecture(kind.name);
  options.mutable_training();
  kind.select(options);
  if (encoding != v1::EncodingOptions::KIND_NOT_SET && encoding != options.encoding().kind_case()) {
    return Invalid("encoding holds options that architecture ", kind.name, " does not have");
  }
  if (network != v1::NetworkOptions::KIND_NOT_SET && network != options.network().kind_case()) {
    return Invalid("network holds options that architecture ", kind.name, " does not have");
  }
  const std::map<std::string, std::string> settings(options.settings().begin(), options.settings().end());
  options.clear_settings();
  for (const auto& [name, text] : settings) INR_RETURN_IF_ERROR(SetOption(options, name, text));
  return CheckOptionRanges(options);
}

absl::Status CheckSize(const v1::Domain& domain, const v1::FitOptions& options) {
  const auto [trained, network, stored] = CountParameters(domain, options);
  if (trained > limits::kTrainedParameters) {
    return Invalid("these options train ", trained, " parameters, and the limit is ", limits::kTrainedParameters);
  }
  // Nothing interrupts a step, so none may take more than a few seconds.
  if (network * options.batch_size() > limits::kStepProducts) {
    return Invalid("batch_size is ", options.batch_size(), ", but a network of ", network,
                   " parameters allows at most ", limits::kStepProducts / network);
  }
  if (options.has_max_parameters() && stored > options.max_parameters()) {
    return Invalid("max_parameters is ", options.max_parameters(), ", which is too few for ", options.architecture(),
                   " with these options");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::FitOptions> PlanFit(const v1::FitOptions& requested, const v1::Domain& domain) {
  v1::FitOptions options = requested;
  options.DiscardUnknownFields();
  if (options.task().empty()) options.set_task(TaskKinds().front().name);
  if (std::ranges::find(TaskKinds(), options.task(), &TaskKind::name) == TaskKinds().end()) {
    return Invalid("task is ", Quoted(options.task()), ", but must be one of ", Names(TaskKinds()));
  }
  const bool is_auto = options.architecture().empty() || options.architecture() == kAuto;
  const auto kinds = ArchitectureKinds();
  const auto kind = is_auto ? kinds.begin() : std::ranges::find(kinds, options.architecture(), &ArchitectureKind::name);
  if (kind == kinds.end()) {
    return Invalid("architecture is ", Quoted(options.architecture()), ", but must be one of ", kAuto, ", ",
                   Names(kinds));
  }
  INR_RETURN_IF_ERROR(CheckBudget(options));
  INR_RETURN_IF_ERROR(Select(*kind, options));
  INR_DEFAULT(options, seed, 0);
  v1::NetworkOptions& network = *options.mutable_network();
  INR_DEFAULT(network, coordinates, v1::NetworkOptions::ISOTROPIC);
  INR_DEFAULT(network, output, v1::NetworkOptions::CENTRED);
  if (network.has_mlp()) {
    INR_DEFAULT(*network.mutable_mlp(), activation, v1::MlpOptions::RELU);
    INR_DEFAULT(*network.mutable_mlp(), initialization, v1::MlpOptions::HE);
  }
  v1::TrainingOptions& training = *options.mutable_training();
  INR_DEFAULT(training, optimizer, v1::TrainingOptions::ADAM);
  INR_DEFAULT(training, matrix_learning_rate, 0);
  INR_DEFAULT(training, schedule, v1::TrainingOptions::LINEAR);
  INR_DEFAULT(training, decay, 1);
  INR_DEFAULT(training, beta1, 0.9);
  INR_DEFAULT(training, beta2, 0.99);
  INR_DEFAULT(training, epsilon, 1e-15);
  INR_DEFAULT(training, arithmetic, v1::TrainingOptions::AUTO);
  INR_DEFAULT(training, sampling, v1::TrainingOptions::CENTRES);
  INR_RETURN_IF_ERROR(Guarded([&] {
    kind->complete(domain, options);
    return CheckSize(domain, options);
  }));
  return options;
}

std::vector<v1::Architecture> ListArchitectures() {
  v1::Domain photograph;
  photograph.add_size(768);
  photograph.add_size(512);
  photograph.set_channels(3);
  photograph.set_detail(0.02);
  photograph.set_element_type(v1::ELEMENT_TYPE_UINT8);

  std::vector<v1::Architecture> architectures;
  const auto add = [&](std::string_view name, std::string_view description) {
    v1::FitOptions requested;
    requested.set_architecture(name);
    v1::Architecture& architecture = architectures.emplace_back();
    architecture.set_name(name);
    architecture.set_description(description);
    for (const v1::Option& option : DescribeOptions(PlanFit(requested, photograph).value()))
      *architecture.add_options() = option;
  };
  add(kAuto, absl::StrCat("The best for the signal, sized for the budget. For pictures that is ",
                          ArchitectureKinds().front().name, "."));
  for (const ArchitectureKind& kind : ArchitectureKinds()) add(kind.name, kind.description);
  return architectures;
}

}  // namespace inr
