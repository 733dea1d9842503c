#include "client/cli/compare/design.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "client/cli/requests.h"
#include "client/cli/text.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

constexpr int kDefaultSeconds = 10;
constexpr int kMaxSeeds = 1000;

// What a sweep can vary besides an architecture's options.
struct CommonOption {
  std::string_view name;
  bool (v1::FitOptions::*has)() const;
  void (v1::FitOptions::*set)(int64_t);
};
constexpr CommonOption kCommonOptions[] = {
    {"batch", &v1::FitOptions::has_batch_size, &v1::FitOptions::set_batch_size},
    {"steps", &v1::FitOptions::has_steps, &v1::FitOptions::set_steps},
    {"max_parameters", &v1::FitOptions::has_max_parameters, &v1::FitOptions::set_max_parameters},
};

// The server reads '-' in an option's name as '_'.
std::string Canonical(std::string_view name) { return absl::StrReplaceAll(name, {{"-", "_"}}); }

absl::StatusOr<std::vector<std::string>> ParseList(std::string_view flag, std::string_view text) {
  std::vector<std::string> items = absl::StrSplit(text, ',');
  for (const std::string& item : items) {
    if (item.empty()) return Invalid(flag, ": ", Quoted(text), " has an empty entry");
    if (std::ranges::count(items, item) > 1) return Invalid(flag, ": ", Quoted(item), " is given twice");
  }
  return items;
}

struct Sweep {
  std::string name;  // Empty if there is no sweep.
  std::vector<std::string> values;
  const CommonOption* common = nullptr;

  absl::Status Apply(const std::string& value, Variant& variant) const {
    variant.swept = absl::StrCat(name, "=", value);
    if (common == nullptr) {
      (*variant.options.mutable_settings())[name] = value;
      return absl::OkStatus();
    }
    int64_t number = 0;
    if (!absl::SimpleAtoi(value, &number)) return Invalid("--sweep: ", Quoted(value), " is not an integer");
    (variant.options.*common->set)(number);
    return absl::OkStatus();
  }
};

absl::StatusOr<Sweep> ParseSweep(const std::optional<std::string>& text, const v1::FitOptions& shared) {
  if (!text) return Sweep{};
  const size_t equals = text->find('=');
  if (equals == 0 || equals == std::string::npos)
    return Invalid("--sweep: ", Quoted(*text), " is not OPTION=V1,V2,...");
  Sweep sweep{.name = Canonical(text->substr(0, equals))};
  INR_ASSIGN_OR_RETURN(sweep.values, ParseList("--sweep", text->substr(equals + 1)));
  const CommonOption* common = std::ranges::find(kCommonOptions, sweep.name, &CommonOption::name);
  if (common != std::end(kCommonOptions)) sweep.common = common;
  const auto is_swept = [&](const auto& setting) { return Canonical(setting.first) == sweep.name; };
  if (sweep.common != nullptr ? (shared.*common->has)() : std::ranges::any_of(shared.settings(), is_swept)) {
    return Invalid("--sweep: ", Quoted(sweep.name), " is also given a single value");
  }
  return sweep;
}

// Sets a time if that is what makes the budgets equal, and describes the budget.
std::string SettleBudget(const Arguments& arguments, const Sweep& sweep, v1::FitOptions& shared) {
  std::vector<std::string> limits;
  if (sweep.name == "steps") limits.emplace_back("the steps shown");
  if (arguments.steps) limits.push_back(absl::StrCat(*arguments.steps, " steps"));
  if (arguments.time) limits.push_back(absl::StrCat(*arguments.time, " of training"));
  if (arguments.target_psnr) limits.push_back(absl::StrCat("a training PSNR of ", *arguments.target_psnr, " dB"));
  if (!limits.empty()) return absl::StrJoin(limits, " or ") + (limits.size() > 1 ? ", whichever comes first" : "");
  if (arguments.preset == "paper") return "that of its paper, so not an equal one";
  shared.mutable_time()->set_seconds(kDefaultSeconds);
  return absl::StrCat(kDefaultSeconds, "s of training, as none was given");
}

// An architecture, and what can be set for it.
struct Candidate {
  std::string name;
  std::set<std::string> options;
  bool has_extractor;
};

absl::StatusOr<Candidate> Probe(const std::string& architecture, const v1::FitOptions& shared, Planner plan) {
  v1::FitOptions bare;
  bare.set_architecture(architecture);
  bare.set_task(shared.task());
  bare.set_preset(shared.preset());
  bare.set_encoding_name(shared.encoding_name());
  bare.set_batch_size(1);  // A paper's batch may be over the limit for this input, and the user may set another.
  INR_ASSIGN_OR_RETURN(const v1::FitOptions planned, plan(bare));
  Candidate candidate{.name = architecture, .has_extractor = planned.network().has_incode()};
  for (const auto& [name, value] : SettingsOf(planned)) candidate.options.insert(name);
  return candidate;
}

absl::Status CheckSomeHave(const std::vector<Candidate>& candidates, std::string_view flag, std::string_view option) {
  const auto has_it = [&](const Candidate& candidate) { return candidate.options.contains(Canonical(option)); };
  if (std::ranges::any_of(candidates, has_it)) return absl::OkStatus();
  return Invalid(flag, ": none of the architectures has an option ", Quoted(option), "; see `inr architectures NAME`");
}

absl::Status AddVariants(const Candidate& candidate, const v1::FitOptions& shared, const Sweep& sweep,
                         std::vector<Variant>& variants) {
  Variant base{.options = shared, .takes_extractor = candidate.has_extractor};
  base.options.set_architecture(candidate.name);
  for (const auto& [name, value] : shared.settings()) {
    if (!candidate.options.contains(Canonical(name))) base.options.mutable_settings()->erase(name);
  }
  if (sweep.common == nullptr && !candidate.options.contains(sweep.name)) {
    variants.push_back(std::move(base));
    return absl::OkStatus();
  }
  for (const std::string& value : sweep.values) INR_RETURN_IF_ERROR(sweep.Apply(value, variants.emplace_back(base)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Design> MakeDesign(const Arguments& arguments, Planner plan) {
  if (arguments.seeds < 1 || arguments.seeds > kMaxSeeds) {
    return Invalid("--seeds: ", arguments.seeds, " must be from 1 to ", kMaxSeeds);
  }
  INR_ASSIGN_OR_RETURN(v1::FitOptions shared, MakeFitOptions(arguments));
  INR_ASSIGN_OR_RETURN(const Sweep sweep, ParseSweep(arguments.sweep, shared));
  INR_ASSIGN_OR_RETURN(const std::vector<std::string> names, ParseList("--arch", arguments.architecture));
  Design design{.budget = SettleBudget(arguments, sweep, shared)};
  for (int i = 0; i < arguments.seeds; ++i) design.seeds.push_back(shared.seed() + i);

  std::vector<Candidate> candidates;
  for (const std::string& name : names) {
    INR_ASSIGN_OR_RETURN(candidates.emplace_back(), Probe(name, shared, plan));
  }
  for (const auto& [name, value] : shared.settings()) INR_RETURN_IF_ERROR(CheckSomeHave(candidates, "--set", name));
  if (arguments.sweep && sweep.common == nullptr) INR_RETURN_IF_ERROR(CheckSomeHave(candidates, "--sweep", sweep.name));
  if (arguments.extractor && std::ranges::none_of(candidates, &Candidate::has_extractor)) {
    return Invalid("--extractor: none of the architectures has an extractor; only incode has one");
  }
  for (const Candidate& candidate : candidates)
    INR_RETURN_IF_ERROR(AddVariants(candidate, shared, sweep, design.variants));
  return design;
}

}  // namespace inr::cli
