// The constants here were tuned on kodim05, kodim15 and kodim23, and those for smooth pictures on scikit-image's
// cell, color and retina.
#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/recipes/recipe.h"

namespace inr {
namespace {

// What a time budget is taken to buy, so that a plan is the same on every machine. Two recent cores do about this.
constexpr double kSamplesPerSecond = 30e6;
constexpr double kGpuSamplesPerSecond = 1e9;
// Above this many trained numbers, at 16 bytes each, colour is fitted at half the resolution.
constexpr int64_t kRoomyParameters = 52'000'000;

// A step's fixed costs outweigh fewer samples. That matters on a GPU only if time is the budget.
int64_t LeastBatch(const Recipe& recipe) { return recipe.on_gpu && recipe.options.has_time() ? 65536 : 4096; }

// A batch is every fourth pixel, or sparser if there would be too few steps. With no budget given, a photograph gets a
// few seconds, and any picture enough passes over its pixels. Returns the steps to expect.
double CompleteSchedule(const Recipe& recipe) {
  constexpr double kFewestSteps = 64;
  const v1::FitOptions& options = recipe.options;
  const int64_t pixels = recipe.samples();
  const double samples = options.has_time()
                             ? BudgetSeconds(options) * (recipe.on_gpu ? kGpuSamplesPerSecond : kSamplesPerSecond)
                             : std::clamp(50e6, 16.0 * pixels, 400.0 * pixels);
  const double stride = std::clamp(std::ceil(kFewestSteps * pixels / samples), 4.0, 16.0);
  recipe.DefaultBatch(std::max<int64_t>(std::ceil(pixels / stride), LeastBatch(recipe)));
  const double steps = std::ceil(samples / options.batch_size());
  recipe.DefaultSteps(std::llround(steps));
  if (!options.has_time()) return options.steps();
  return options.has_steps() ? std::min<double>(options.steps(), steps) : steps;
}

// The numbers to store if the user names none: enough that enlarging shows no loss, yet fewer bytes than the pixels.
// Brightness needs the most, so a grey picture gets a larger share. A tiny one gets all it can use.
int64_t DefaultBudget(const v1::Domain& domain) {
  const double share = domain.channels() >= 3 ? 0.6 : 0.78;
  return std::max<int64_t>(16384, std::llround(share * SaturatingProduct(domain.size()) * domain.channels()));
}

// How many of brightness, alpha and the two opponent colours are worth fitting at full resolution.
int FinestComponents(const v1::Domain& domain, int64_t budget) {
  const int64_t values = SaturatingProduct(domain.size()) * domain.channels();
  const double share = values * 4 / 3 > kRoomyParameters ? 0 : static_cast<double>(budget) / values;
  return 1 + (domain.has_alpha() ? 1 : 0) + (share > 0.15 ? 1 : 0) + (share > 0.3 ? 1 : 0);
}

// Sets the option `name` to the most, up to `largest`, at which `count` stays within `budget`.
void DefaultWithin(const Recipe& recipe, std::string_view name, int64_t largest, int64_t ParameterCounts::* count,
                   int64_t budget) {
  const auto fits = [&](int64_t size) {
    v1::FitOptions tried = recipe.options;
    DefaultOptions(tried, {{name, size}});
    return CountParameters(recipe.domain, tried).*count <= budget;
  };
  recipe.Default({{name, LargestThatFits(1, largest, fits)}});
}

// Instant-NGP's network and training (Mueller et al. 2022), with `levels` grids from 16 vertices to half the signal's
// size.
void CompleteAsInstantNgp(const Recipe& recipe, int levels, int features, int64_t table_size) {
  const v1::GridOptions& grid = recipe.options.encoding().grid();
  const int64_t budget =
      recipe.options.has_max_parameters() ? recipe.options.max_parameters() : limits::kTrainedParameters;
  const int64_t finest = grid.has_finest_resolution() ? grid.finest_resolution() : CeilDiv(recipe.longest_side(), 2);
  recipe.Default({{"levels", levels},
                  {"features", features},
                  {"table_size", table_size},
                  {"interpolation", "linear"},
                  {"hidden_layers", 2},
                  {"width", std::clamp<int64_t>(std::sqrt(budget) / 4, 4, 64)},
                  {"initialization", "fan-in"},
                  {"output", "unit"},
                  {"grid_learning_rate", 1e-2},
                  {"grid_precision", "float16"},
                  {"beta2", 0.99},
                  {"epsilon", 1e-15},
                  {"arithmetic", "auto"}});
  recipe.Default({{"finest_features", grid.features()},
                  {"growth", std::pow(finest / 16.0, 1.0 / std::max(1, grid.levels() - 1))}});
  DefaultWithin(recipe, "finest_resolution", finest, &ParameterCounts::stored, budget);
  recipe.DefaultSteps(20'000);
  recipe.TrainAsPublished(1e-2, 1, 1, 1 << 18);
}

}  // namespace

void CompleteMultiGrid(const Recipe& recipe) {
  if (recipe.paper()) return CompleteAsInstantNgp(recipe, 8, 2, 0);
  const v1::Domain& domain = recipe.domain;
  const v1::FitOptions& options = recipe.options;
  // Pruning and 8-bit entries each hold a fit to about 55 dB.
  const bool exacting = options.target_psnr() > 50;
  int64_t budget = exacting ? limits::kTrainedParameters : DefaultBudget(domain);
  if (options.has_max_parameters()) budget = options.max_parameters();
  // Cubic kernels need huge coefficients for a pattern that alternates from pixel to pixel, as dithering does.
  const bool ripples = domain.ripple() > 0.05;

  // Longer fits do better with smaller steps and a gentler pull. So do smooth pictures, whose detail would drown in the
  // noise of large steps; but all the steps together must still reach across a lone sharp edge.
  const double steps = CompleteSchedule(recipe);
  const double length = std::max(steps / 320, 1.0);
  const double for_detail = std::min(10 * domain.detail(), 0.08) * std::pow(length, -0.4);
  recipe.Default({
      {"grid_learning_rate", Rounded(std::min(std::max(for_detail, 8 / steps), 0.08))},
      {"shrinkage", exacting ? 0 : Rounded(0.07 * std::pow(length, -0.3))},
      // The output layer may move only so far in all, or its gains would upset how pruning weighs the grids.
      {"learning_rate", Rounded(0.001 / length)},
      {"grid_precision", domain.element_type() == v1::ELEMENT_TYPE_UINT8 && !exacting ? "int8" : "float16"},
      // A hidden layer gains 0.3 dB at most, for a fifth more time, and can ripple between the pixels.
      {"hidden_layers", 0},
      {"width", 16},
      {"growth", 2},
      {"table_size", 0},
      {"interpolation", ripples ? "linear" : "o-moms"},
      {"features", domain.channels()},
      {"levels", 4},
  });
  recipe.Default(
      {{"finest_features", std::min(options.encoding().grid().features(), FinestComponents(domain, budget))}});
  // Pruning costs a number for every 32 trained. The grids shrink until that is a quarter of the budget.
  DefaultWithin(recipe, "finest_resolution", recipe.longest_side(), &ParameterCounts::trained, 8 * budget);
  // Grids that the user has made larger keep their share.
  if (!options.has_max_parameters()) budget = std::max(budget, recipe.counts().trained / 8);
  if (recipe.counts().stored > budget) DefaultWithin(recipe, "kept_entries", budget, &ParameterCounts::stored, budget);
}

void CompleteHashGrid(const Recipe& recipe) {
  if (recipe.paper()) return CompleteAsInstantNgp(recipe, 16, 2, 1 << 24);
  const v1::GridOptions& grid = recipe.options.encoding().grid();
  const int64_t budget =
      recipe.options.has_max_parameters() ? recipe.options.max_parameters() : DefaultBudget(recipe.domain) / 2;
  recipe.DefaultBatch(std::max<int64_t>(recipe.samples() / 24, LeastBatch(recipe)));
  CompleteSchedule(recipe);
  recipe.Default({{"grid_learning_rate", 0.025},
                  {"learning_rate", 0.015},
                  {"grid_precision", "float16"},
                  {"hidden_layers", 2},
                  {"width", std::clamp<int64_t>(std::sqrt(budget) / 3, 4, 32)},
                  {"levels", 6},
                  {"growth", 1.8},
                  {"features", 2},
                  {"interpolation", "b-spline"}});
  // A table holds two rows at least, so a very small budget allows only short ones.
  const int64_t longest_row = budget / (4 * grid.levels() * grid.features());
  recipe.Default(
      {{"finest_features", grid.features()}, {"finest_resolution", std::min(longest_row, recipe.longest_side())}});
  DefaultWithin(recipe, "table_size", std::min(recipe.samples(), budget), &ParameterCounts::stored, budget);
}

void CompleteDenseGrid(const Recipe& recipe) {
  if (recipe.paper()) return CompleteAsInstantNgp(recipe, 1, 4, 0);
  const int64_t budget =
      recipe.options.has_max_parameters() ? recipe.options.max_parameters() : DefaultBudget(recipe.domain) / 2;
  recipe.DefaultBatch(std::max<int64_t>(recipe.samples() / 8, LeastBatch(recipe)));
  CompleteSchedule(recipe);
  recipe.Default({{"grid_learning_rate", 0.03},
                  {"learning_rate", 0.01},
                  {"grid_precision", "float16"},
                  {"hidden_layers", 2},
                  {"width", std::clamp<int64_t>(std::sqrt(budget) / 3, 4, 32)},
                  {"levels", 1},
                  {"growth", 2},
                  {"table_size", 0},
                  {"features", std::min(recipe.domain.channels() + 1, 4)},
                  {"interpolation", "o-moms"}});
  recipe.Default({{"finest_features", recipe.options.encoding().grid().features()}});
  DefaultWithin(recipe, "finest_resolution", recipe.longest_side(), &ParameterCounts::stored, budget);
}

}  // namespace inr
