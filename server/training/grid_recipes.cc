// The constants here were tuned on kodim05, kodim15 and kodim23, and those for smooth pictures on scikit-image's
// cell, color and retina.
#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/training/budget.h"
#include "server/training/recipes.h"

namespace inr {
namespace {

// What a time budget is taken to buy, so that a plan is the same on every machine. Two recent cores do about this.
constexpr double kSamplesPerSecond = 30e6;
// Above this many trained numbers, at 16 bytes each, colour is fitted at half the resolution.
constexpr int64_t kRoomyParameters = 52'000'000;

// A batch is every fourth pixel, or sparser if there would be too few steps. With no budget given, a photograph gets a
// few seconds, and any picture enough passes over its pixels. Returns the steps to expect.
double CompleteSchedule(int64_t pixels, v1::FitOptions& options) {
  constexpr double kFewestSteps = 64;
  const double samples =
      options.has_time() ? BudgetSeconds(options) * kSamplesPerSecond : std::clamp(50e6, 16.0 * pixels, 400.0 * pixels);
  const double stride = std::clamp(std::ceil(kFewestSteps * pixels / samples), 4.0, 16.0);
  // A step's fixed costs outweigh a few thousand samples.
  INR_DEFAULT(
      options, batch_size,
      std::min(std::max<int64_t>(std::ceil(pixels / stride), std::min<int64_t>(pixels, 4096)), limits::kBatchSize));
  const double steps = std::ceil(samples / options.batch_size());
  DefaultSteps(std::llround(steps), options);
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

}  // namespace

void CompleteMultiGrid(const v1::Domain& domain, v1::FitOptions& options) {
  v1::GridOptions& grid = *options.mutable_encoding()->mutable_grid();
  v1::NetworkOptions& mlp = *options.mutable_network();
  v1::TrainingOptions& training = *options.mutable_training();
  const int64_t pixels = SaturatingProduct(domain.size());
  // Pruning and 8-bit entries each hold a fit to about 55 dB.
  const bool exacting = options.target_psnr() > 50;
  int64_t budget = exacting ? limits::kTrainedParameters : DefaultBudget(domain);
  if (options.has_max_parameters()) budget = options.max_parameters();
  // Cubic kernels need huge coefficients for a pattern that alternates from pixel to pixel, as dithering does.
  const bool ripples = domain.ripple() > 0.05;

  // Longer fits do better with smaller steps and a gentler pull. So do smooth pictures, whose detail would drown in the
  // noise of large steps; but all the steps together must still reach across a lone sharp edge.
  const double steps = CompleteSchedule(pixels, options);
  const double length = std::max(steps / 320, 1.0);
  const double for_detail = std::min(10 * domain.detail(), 0.08) * std::pow(length, -0.4);
  INR_DEFAULT(training, grid_learning_rate, Rounded(std::min(std::max(for_detail, 8 / steps), 0.08)));
  INR_DEFAULT(training, shrinkage, exacting ? 0 : Rounded(0.07 * std::pow(length, -0.3)));
  // The output layer may move only so far in all, or its gains would upset how pruning weighs the grids.
  INR_DEFAULT(training, learning_rate, Rounded(0.001 / length));
  INR_DEFAULT(training, grid_precision,
              domain.element_type() == v1::ELEMENT_TYPE_UINT8 && !exacting ? v1::TrainingOptions::INT8
                                                                           : v1::TrainingOptions::FLOAT16);
  // A hidden layer gains 0.3 dB at most, for a fifth more time, and can ripple between the pixels.
  INR_DEFAULT(mlp, hidden_layers, 0);
  INR_DEFAULT(mlp, width, 16);

  INR_DEFAULT(grid, growth, 2);
  INR_DEFAULT(grid, table_size, 0);
  INR_DEFAULT(grid, interpolation, ripples ? v1::GridOptions::LINEAR : v1::GridOptions::O_MOMS);
  INR_DEFAULT(grid, features, domain.channels());
  INR_DEFAULT(grid, finest_features, std::min(grid.features(), FinestComponents(domain, budget)));
  INR_DEFAULT(grid, levels, 4);
  if (!grid.has_finest_resolution()) {
    // Pruning costs a number for every 32 trained. The grids shrink until that is a quarter of the budget.
    grid.set_finest_resolution(LargestThatFits(1, std::ranges::max(domain.size()), [&](int64_t resolution) {
      grid.set_finest_resolution(resolution);
      return CountParameters(domain, options).trained <= 8 * budget;
    }));
  }
  // Grids that the user has made larger keep their share.
  if (!options.has_max_parameters()) budget = std::max(budget, CountParameters(domain, options).trained / 8);
  if (!training.has_kept_entries() && CountParameters(domain, options).stored > budget) {
    training.set_kept_entries(LargestThatFits(1, budget, [&](int64_t kept) {
      training.set_kept_entries(kept);
      return CountParameters(domain, options).stored <= budget;
    }));
  }
  INR_DEFAULT(training, kept_entries, 0);
}

void CompleteHashGrid(const v1::Domain& domain, v1::FitOptions& options) {
  v1::GridOptions& grid = *options.mutable_encoding()->mutable_grid();
  v1::NetworkOptions& mlp = *options.mutable_network();
  v1::TrainingOptions& training = *options.mutable_training();
  const int64_t pixels = SaturatingProduct(domain.size());
  const int64_t budget = options.has_max_parameters() ? options.max_parameters() : DefaultBudget(domain) / 2;

  INR_DEFAULT(options, batch_size,
              std::clamp<int64_t>(pixels / 24, std::min<int64_t>(pixels, 4096), limits::kBatchSize));
  CompleteSchedule(pixels, options);
  INR_DEFAULT(training, grid_learning_rate, 0.025);
  INR_DEFAULT(training, learning_rate, 0.015);
  INR_DEFAULT(training, shrinkage, 0);
  INR_DEFAULT(training, kept_entries, 0);
  INR_DEFAULT(training, grid_precision, v1::TrainingOptions::FLOAT16);
  INR_DEFAULT(mlp, hidden_layers, 2);
  INR_DEFAULT(mlp, width, std::clamp<int64_t>(std::sqrt(budget) / 3, 4, 32));
  INR_DEFAULT(grid, levels, 6);
  INR_DEFAULT(grid, growth, 1.8);
  INR_DEFAULT(grid, features, 2);
  INR_DEFAULT(grid, finest_features, grid.features());
  // A table holds two rows at least, so a very small budget allows only short ones.
  const int64_t longest_row = budget / (4 * grid.levels() * grid.features());
  INR_DEFAULT(grid, finest_resolution, std::clamp<int64_t>(longest_row, 1, std::ranges::max(domain.size())));
  INR_DEFAULT(grid, interpolation, v1::GridOptions::B_SPLINE);
  if (!grid.has_table_size()) {
    grid.set_table_size(LargestThatFits(1, std::min(pixels, budget), [&](int64_t size) {
      grid.set_table_size(size);
      return CountParameters(domain, options).stored <= budget;
    }));
  }
}

}  // namespace inr
