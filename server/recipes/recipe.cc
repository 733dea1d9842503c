#include "server/recipes/recipe.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/networks/domain.h"
#include "server/networks/field.h"
#include "server/serving/packing.h"

namespace inr {

ParameterCounts CountParameters(const v1::Domain& domain, const v1::FitOptions& options) {
  Parameters parameters;
  MakeField(options, ShapeOf(domain), parameters);
  ParameterCounts counts{.trained = 0, .network = 0, .stored = MaxPackedCount(parameters, options.training())};
  for (const Parameter& parameter : parameters) {
    const int64_t count = SaturatingProduct(parameter.shape);
    if (parameter.trained) counts.trained += count;
    if (parameter.stored && parameter.group == Parameter::Group::kNetwork) counts.network += count;
  }
  return counts;
}

int64_t LargestThatFits(int64_t low, int64_t high, absl::FunctionRef<bool(int64_t)> fits) {
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

double Rounded(double number) {
  const double unit = std::pow(10, 1 - std::floor(std::log10(number)));
  return std::round(number * unit) / unit;
}

int64_t Recipe::samples() const { return SaturatingProduct(domain.size()); }

int64_t Recipe::longest_side() const { return std::ranges::max(domain.size()); }

void Recipe::Default(std::initializer_list<NamedValue> defaults) const { DefaultOptions(options, defaults); }

void Recipe::DefaultBatch(int64_t size) const {
  if (!options.has_batch_size()) options.set_batch_size(std::min({size, samples(), limits::kBatchSize}));
}

void Recipe::DefaultSteps(int64_t steps) const {
  if (!options.has_steps() && !options.has_time()) options.set_steps(steps);
}

void Recipe::DefaultSize(std::string_view name, int64_t largest,
                         std::initializer_list<std::string_view> followers) const {
  const auto apply = [&](int64_t size, v1::FitOptions& to) {
    DefaultOptions(to, {{name, size}});
    for (const std::string_view follower : followers) DefaultOptions(to, {{follower, OptionValue(to, name)}});
  };
  const auto fits = [&](int64_t size) {
    v1::FitOptions tried = options;
    apply(size, tried);
    return CountParameters(domain, tried).stored <= options.max_parameters();
  };
  apply(options.has_max_parameters() ? LargestThatFits(1, largest, fits) : largest, options);
}

void Recipe::TrainAsPublished(double rate, double decay, int64_t epochs, int64_t batch) const {
  Default({{"coordinates", "stretched"},
           {"optimizer", "adam"},
           {"learning_rate", rate},
           {"schedule", "exponential"},
           {"decay", decay},
           {"beta2", 0.999},
           {"epsilon", 1e-8},
           {"arithmetic", "single"}});
  DefaultBatch(std::min(batch, limits::kStepProducts / counts().network));
  DefaultSteps(epochs * (batch == kFullBatch ? 1 : CeilDiv(samples(), batch)));
}

void Recipe::TrainFast(Rates rates) const {
  Default({{"optimizer", "muon"}});
  const bool is_muon = training().optimizer() == v1::TrainingOptions::MUON;
  Default({{"learning_rate", Rounded(is_muon ? rates.rest : rates.alone)},
           {"matrix_learning_rate", Rounded(rates.matrices)}});
  DefaultBatch(is_muon ? 8192 : 2048);
  DefaultSteps(options.has_target_psnr() ? 50000 : 1000);
}

void Recipe::DefaultTheRest() const {
  Default({{"coordinates", "isotropic"},
           {"output", "centred"},
           {"optimizer", "adam"},
           {"matrix_learning_rate", 0.02},
           {"schedule", "linear"},
           {"decay", 1},
           {"beta1", 0.9},
           {"beta2", 0.99},
           {"epsilon", 1e-15},
           {"arithmetic", "auto"},
           {"sampling", "centres"},
           {"grid_learning_rate", 0},
           {"kept_entries", 0},
           {"shrinkage", 0},
           {"grid_precision", "float32"}});
  if (network().has_mlp()) Default({{"activation", "relu"}, {"initialization", "he"}});
}

}  // namespace inr
