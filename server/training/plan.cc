#include "server/training/plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "absl/strings/str_join.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/recipes/scene_recipes.h"
#include "server/serving/field_model.h"
#include "server/tasks/task.h"
#include "server/tensors/guarded.h"
#include "server/training/scene_plan.h"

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

// Sets the member of the oneof `kind` with this number, unless another is set.
bool SelectKind(google::protobuf::Message& message, int number) {
  const auto* reflection = message.GetReflection();
  const auto* present = reflection->GetOneofFieldDescriptor(message, message.GetDescriptor()->FindOneofByName("kind"));
  if (present != nullptr) return present->number() == number;
  if (number != 0) reflection->MutableMessage(&message, message.GetDescriptor()->FindFieldByNumber(number));
  return true;
}

absl::StatusOr<const EncodingKind*> ChooseEncoding(const ArchitectureKind& architecture,
                                                   const v1::FitOptions& options) {
  const auto kinds = EncodingKinds();
  auto kind = std::ranges::find(
      kinds, options.encoding_name().empty() ? architecture.encoding : options.encoding_name(), &EncodingKind::name);
  if (kind == kinds.end())
    return Invalid("encoding is ", Quoted(options.encoding_name()), ", but must be one of ", Names(kinds));
  const auto typed = options.encoding().kind_case();
  if (options.encoding_name().empty() && typed != v1::EncodingOptions::KIND_NOT_SET && typed != kind->options)
    kind = std::ranges::find(kinds, typed, &EncodingKind::options);
  return &*kind;
}

// Sets the encoding and the network, and moves the user's settings into them. Returns the row whose recipe applies.
absl::StatusOr<const ArchitectureKind*> Select(v1::FitOptions& options, bool of_scene) {
  const bool is_auto = options.architecture().empty() || options.architecture() == kAuto;
  const auto kinds = ArchitectureKinds();
  const auto kind = std::ranges::find(kinds,
                                      !is_auto   ? options.architecture()
                                      : of_scene ? kBestForScenes
                                                 : kBestForPictures,
                                      &ArchitectureKind::name);
  if (kind == kinds.end()) {
    return Invalid("architecture is ", Quoted(options.architecture()), ", but must be one of ", kAuto, ", ",
                   Names(kinds));
  }
  // SMN does not learn a scene without it.
  if (of_scene && kind->name == "smn" && options.encoding_name().empty() && !options.has_encoding())
    options.set_encoding_name("positional");
  INR_ASSIGN_OR_RETURN(const EncodingKind* encoding, ChooseEncoding(*kind, options));
  if (!of_scene && kind->complete == nullptr)
    return Invalid("architecture ", kind->name, " fits only posed photographs");
  if (!of_scene && !encoding->on_points.empty())
    return Invalid("encoding ", encoding->name, " fits only posed photographs");
  if (!of_scene && (options.has_radiance() || !options.bounds().empty()))
    return Invalid("bounds and the options of a radiance field are only for posed photographs");
  if (of_scene) options.mutable_radiance();
  // Another encoding may turn one architecture into another.
  const auto same = std::ranges::find_if(kinds, [&](const ArchitectureKind& other) {
    return kind->complete != nullptr && other.complete != nullptr && other.network == kind->network &&
           other.encoding == (encoding->on_points.empty() ? encoding->name : encoding->on_points);
  });
  const ArchitectureKind& chosen = same == kinds.end() ? *kind : *same;
  options.set_architecture(chosen.name);
  options.set_encoding_name(encoding->name);
  options.mutable_training();
  if (!SelectKind(*options.mutable_encoding(), encoding->options))
    return Invalid("encoding holds options that encoding ", encoding->name, " does not have");
  if (!SelectKind(*options.mutable_network(), kind->network))
    return Invalid("network holds options that architecture ", kind->name, " does not have");
  return &chosen;
}

absl::Status ApplySettings(v1::FitOptions& options) {
  const std::map<std::string, std::string> settings(options.settings().begin(), options.settings().end());
  options.clear_settings();
  for (const auto& [name, text] : settings) INR_RETURN_IF_ERROR(SetOption(options, name, text));
  return CheckOptionRanges(options);
}

// The names and shapes of what a model stores, and its levels' bands.
auto StoredForm(const v1::FitOptions& options, const v1::Domain& domain) {
  Parameters parameters;
  const std::unique_ptr<Field> field = MakeFieldOn(domain, options, parameters);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const Parameter& parameter : parameters) {
    if (parameter.stored) shapes[parameter.name] = parameter.shape;
  }
  return std::pair(shapes, field->bands());
}

absl::Status CheckSize(const v1::Domain& domain, const v1::FitOptions& options) {
  const auto [trained, network, stored] = CountParameters(domain, options);
  if (trained > limits::kTrainedParameters) {
    return Invalid("these options train ", trained, " parameters, and the limit is ", limits::kTrainedParameters);
  }
  // Nothing interrupts a step, so none may take more than a few seconds.
  if (domain.has_scene()) {
    INR_RETURN_IF_ERROR(CheckSceneStep(options, network));
  } else if (network * options.batch_size() > limits::kStepProducts) {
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

absl::StatusOr<v1::FitOptions> PlanFit(const v1::FitOptions& requested, const v1::Domain& domain, Processor processor) {
  v1::FitOptions options = requested;
  options.DiscardUnknownFields();
  const std::string_view usual_task = std::ranges::find(TaskKinds(), domain.has_scene(), &TaskKind::of_scenes)->name;
  if (options.task().empty()) options.set_task(usual_task);
  const auto task = std::ranges::find(TaskKinds(), options.task(), &TaskKind::name);
  if (task == TaskKinds().end())
    return Invalid("task is ", Quoted(options.task()), ", but must be one of ", Names(TaskKinds()));
  if (task->of_scenes != domain.has_scene())
    return Invalid("task is ", task->name, ", but ",
                   domain.has_scene() ? "posed photographs need " : "this file needs ", usual_task);
  if (options.preset().empty()) options.set_preset(kFastPreset);
  if (options.preset() != kFastPreset && options.preset() != kPaperPreset) {
    return Invalid("preset is ", Quoted(options.preset()), ", but must be ", kFastPreset, " or ", kPaperPreset);
  }
  INR_RETURN_IF_ERROR(CheckBudget(options));
  INR_ASSIGN_OR_RETURN(const ArchitectureKind* kind, Select(options, domain.has_scene()));
  INR_RETURN_IF_ERROR(ApplySettings(options));
  options.set_seed(options.seed());
  if (domain.has_scene()) INR_RETURN_IF_ERROR(PlanViews(domain, options));
  INR_RETURN_IF_ERROR(Guarded([&] {
    const Recipe recipe(domain, options, processor == Processor::kGpu);
    domain.has_scene() ? CompleteScene(*kind, recipe) : kind->complete(recipe);
    recipe.DefaultTheRest();
    INR_RETURN_IF_ERROR(CheckOptionsComplete(options));
    return CheckSize(domain, options);
  }));
  return options;
}

absl::StatusOr<v1::FitOptions> PlanContinuedFit(const v1::FitOptions& requested, const v1::Domain& domain,
                                                const v1::Model& start, Processor processor) {
  const v1::FitOptions& earlier = start.options();
  if (domain.has_scene() != start.domain().has_scene())
    return Invalid("from_model: only one of it and the signal is a scene");
  if (domain.size_size() != start.domain().size_size() || domain.channels() != start.domain().channels()) {
    return Invalid("from_model: it has ", start.domain().size_size(), " axes and ", start.domain().channels(),
                   " channels, and the signal has ", domain.size_size(), " and ", domain.channels());
  }
  const bool is_auto = requested.architecture().empty() || requested.architecture() == kAuto;
  if ((!is_auto && requested.architecture() != earlier.architecture()) ||
      (!requested.encoding_name().empty() && requested.encoding_name() != earlier.encoding_name())) {
    return Invalid("from_model: its architecture is ", earlier.architecture(), " with the encoding ",
                   earlier.encoding_name(), ", and a fit that continues it keeps both");
  }
  v1::FitOptions options;
  options.set_preset(earlier.preset());
  *options.mutable_encoding() = earlier.encoding();
  *options.mutable_network() = earlier.network();
  options.mutable_training()->set_grid_precision(earlier.training().grid_precision());
  if (!requested.has_max_parameters()) options.mutable_training()->set_kept_entries(earlier.training().kept_entries());
  options.set_seed(earlier.seed());
  if (domain.has_scene()) {
    if (!requested.bounds().empty()) return Invalid("bounds: a fit that continues a model keeps its bounds");
    *options.mutable_radiance() = earlier.radiance();
    options.mutable_radiance()->clear_downscale();
    options.mutable_radiance()->clear_step_samples();
  }
  options.MergeFrom(requested);
  options.set_architecture(earlier.architecture());
  options.set_encoding_name(earlier.encoding_name());
  INR_ASSIGN_OR_RETURN(v1::FitOptions fresh, PlanFit(options, domain, processor));
  INR_RETURN_IF_ERROR(Guarded([&] {
    if (StoredForm(fresh, domain.has_scene() ? start.domain() : domain) == StoredForm(earlier, start.domain()))
      return absl::OkStatus();
    return Invalid("from_model: its weights do not suit these options, or a signal of this size");
  }));
  // A model that held nothing out has this signal's own measure of detail only if it was fitted to it.
  const bool same_split = fresh.hold_out() == earlier.hold_out() && fresh.seed() == earlier.seed() &&
                          std::ranges::equal(domain.size(), start.domain().size());
  const bool other_signal = earlier.hold_out() == 0 && domain.detail() != start.domain().detail();
  if (domain.has_scene()) {
    INR_RETURN_IF_ERROR(CheckContinuedScene(fresh, domain, start));
  } else if (fresh.hold_out() > 0 && !same_split && !other_signal) {
    return Invalid(
        "hold_out: from_model may have trained on the samples that this fit would hold out. Its own hold_out was ",
        earlier.hold_out(), ", with the seed ", earlier.seed());
  }
  if (fresh.training().schedule() != v1::TrainingOptions::LINEAR) return fresh;

  // The default rates start where one schedule over both fits would be by now.
  double share = 0.5;
  if (fresh.has_steps() && !fresh.has_time())
    share = fresh.steps() / (1.0 * fresh.steps() + std::max<int64_t>(start.steps(), 0));
  if (fresh.has_time() && earlier.has_time())
    share = BudgetSeconds(fresh) / (BudgetSeconds(fresh) + std::max(BudgetSeconds(earlier), 0.0));
  INR_RETURN_IF_ERROR(ApplySettings(options));
  for (const std::string_view rate : {"learning_rate", "grid_learning_rate", "matrix_learning_rate"})
    DefaultOptions(options, {{rate, OptionValue(fresh, rate) * share}});
  return PlanFit(options, domain, processor);
}

std::vector<v1::Architecture> ListArchitectures() {
  v1::Domain photograph;
  photograph.add_size(768);
  photograph.add_size(512);
  photograph.set_channels(3);
  photograph.set_detail(0.02);
  photograph.set_element_type(v1::ELEMENT_TYPE_UINT8);

  const v1::Domain object = UsualScene();

  std::vector<v1::Architecture> architectures;
  const auto add = [&](std::string_view name, std::string_view description) {
    v1::Architecture& architecture = architectures.emplace_back();
    architecture.set_name(name);
    architecture.set_description(description);
    const auto describe = [&](const v1::Domain& domain, google::protobuf::RepeatedPtrField<v1::Option>& options) {
      v1::FitOptions requested;
      requested.set_architecture(name);
      const absl::StatusOr<v1::FitOptions> fast = PlanFit(requested, domain);
      if (!fast.ok()) return;
      for (const v1::Option& option : DescribeOptions(*fast)) *options.Add() = option;
      requested.set_preset(kPaperPreset);
      int index = 0;
      for (const v1::Option& option : DescribeOptions(PlanFit(requested, domain).value()))
        options[index++].set_paper_value(option.default_value());
    };
    describe(photograph, *architecture.mutable_options());
    describe(object, *architecture.mutable_scene_options());
  };
  add(kAuto, absl::StrCat("The best for the signal, sized for the budget: ", kBestForPictures, " for pictures, and ",
                          kBestForScenes, " for scenes."));
  for (const ArchitectureKind& kind : ArchitectureKinds()) add(kind.name, kind.description);
  return architectures;
}

}  // namespace inr
