#include "server/recipes/recipe.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/serving/field_model.h"
#include "server/serving/packing.h"

namespace inr {
namespace {

constexpr double kUsualWidth = 256;
constexpr int64_t kWidest = 1024;
// What a time budget is taken to buy, in samples times parameters, so that a plan is the same on every machine.
constexpr double kProductsPerSecond = 1e11;
constexpr double kGpuProductsPerSecond = 2e13;

// How much of the signal's resolution its detail uses. Photographs have a detail of about 0.01 or more, and a wave's
// grows with the square of its frequency.
double DetailedShare(const v1::Domain& domain) { return std::min(1.0, std::sqrt(domain.detail() / 0.01)); }

// A fit works out a scene's bounds again, and no proportions give more parameters than a cube's.
v1::Domain InCube(v1::Domain domain) {
  v1::SceneLayout& layout = *domain.mutable_scene()->mutable_layout();
  layout.set_space(v1::SceneLayout::BOUNDED);
  std::ranges::fill(*layout.mutable_lower(), 0);
  std::ranges::fill(*layout.mutable_upper(), 1);
  return domain;
}

}  // namespace

ParameterCounts CountParameters(const v1::Domain& domain, const v1::FitOptions& options) {
  Parameters parameters;
  MakeFieldOn(domain.has_scene() ? InCube(domain) : domain, options, parameters);
  ParameterCounts counts{.trained = parameters.count(&Parameter::trained),
                         .network = 0,
                         .stored = MaxPackedCount(parameters, options.training())};
  for (const Parameter& parameter : parameters) {
    if (parameter.stored && parameter.group == Parameter::Group::kNetwork)
      counts.network += SaturatingProduct(parameter.shape);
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

double Recipe::resolved_side() const {
  const double width = network().has_width() ? network().width() : kUsualWidth;
  const double parameters =
      options.has_max_parameters() && !network().has_width() ? options.max_parameters() : 3 * width * width;
  const double share =
      std::min({DetailedShare(domain), std::pow(2 * parameters / samples(), 1.0 / domain.size_size())});
  return std::max(16.0, share * longest_side());
}

bool Recipe::smooth() const { return DetailedShare(domain) < 0.8 && DetailedShare(domain) * longest_side() <= 64; }

double Recipe::Damping(int usual, double power) const {
  return paper() || network().hidden_layers() <= usual
             ? 1
             : Rounded(std::pow(1.0 * usual / network().hidden_layers(), power));
}

void Recipe::Default(std::initializer_list<NamedValue> defaults) const { DefaultOptions(options, defaults); }

void Recipe::DefaultBatch(int64_t size) const {
  if (!options.has_batch_size()) options.set_batch_size(std::min({size, samples(), limits::kBatchSize}));
}

void Recipe::DefaultSteps(int64_t steps) const {
  if (!options.has_steps() && !options.has_time()) options.set_steps(steps);
}

void Recipe::DefaultSize(std::string_view name, int64_t usual,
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
  apply(options.has_max_parameters() ? LargestThatFits(1, paper() ? usual : kWidest, fits) : usual, options);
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
  // A GPU takes no longer over a larger batch until it is full.
  const int64_t adam_batch = (on_gpu && options.has_time() ? 32 : 8) * std::max(network().width(), 64);
  const double timed_samples =
      BudgetSeconds(options) * (on_gpu ? kGpuProductsPerSecond : kProductsPerSecond) / counts().network;
  const int64_t usual_samples = 16 * samples();
  const auto steps_at = [&](int64_t batch) {
    if (!options.has_time()) return options.has_steps() ? options.steps() : 1.0 * usual_samples / batch;
    return std::min(options.has_steps() ? options.steps() : HUGE_VAL, timed_samples / batch);
  };
  const bool is_long = !smooth() && steps_at(adam_batch) >= 1500;
  Default({{"optimizer", is_long && rates.adam_overtakes ? "adam" : "muon"},
           {"first_rate", rates.first},
           {"bias_rate", rates.bias}});
  const bool is_muon = training().optimizer() == v1::TrainingOptions::MUON;
  // Muon's step costs as much as twice the width in samples. A very long fit does as well with fewer and larger steps.
  DefaultBatch(std::max<int64_t>(is_muon ? 2 * adam_batch : adam_batch, std::min(timed_samples / 20'000, 65536.0)));
  DefaultSteps(options.has_target_psnr()
                   ? 20'000
                   : std::clamp<int64_t>(usual_samples / options.batch_size(), 500, is_muon ? 2000 : 4000));
  const double for_length = std::pow(std::clamp(steps_at(options.batch_size()) / 700, 0.15, 1.0), -0.25);
  const double narrower = std::min(kUsualWidth / network().width(), 16.0);
  const double deeper = std::max(1.0, network().hidden_layers() / 5.0);
  Default({{"learning_rate", Rounded(is_muon ? rates.rest * std::pow(narrower, 0.6) * for_length
                                             : rates.alone * std::pow(narrower, 0.8) / deeper)},
           {"matrix_learning_rate", Rounded(rates.matrices * for_length / deeper)}});
}

void Recipe::DefaultTheRest() const {
  Default({{"coordinates", "isotropic"},
           {"output", "centred"},
           {"optimizer", "adam"},
           {"matrix_learning_rate", 0.02},
           {"first_rate", 1},
           {"bias_rate", 1},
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
  if (network().has_mlp()) Default({{"activation", "relu"}, {"initialization", "he"}, {"skip_layer", 0}});
}

}  // namespace inr
