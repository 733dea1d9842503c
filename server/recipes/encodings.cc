#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/base/checked_size.h"
#include "server/encodings/grid.h"
#include "server/networks/domain.h"
#include "server/recipes/recipe.h"

namespace inr {
namespace {

void CompleteGrid(const Recipe& recipe) {
  const bool single = recipe.options.encoding_name() == "dense-grid";
  recipe.Default({{"levels", single ? 1 : 6},
                  {"growth", 1.8},
                  {"features", single ? 4 : 2},
                  {"interpolation", "b-spline"},
                  {"grid_learning_rate", 0.02},
                  {"grid_precision", "float16"}});
  recipe.Default({{"finest_features", recipe.options.encoding().grid().features()}});
  // The grids get half of a budget.
  const int64_t budget = recipe.options.has_max_parameters()
                             ? recipe.options.max_parameters() / 2
                             : std::max<int64_t>(recipe.samples() * recipe.domain.channels() / 3, 8192);
  const bool hashed = recipe.options.encoding_name() == "hash-grid";
  recipe.Default({{"table_size", hashed ? std::max<int64_t>(1, budget / 12) : 0}});
  const auto fits = [&](int64_t resolution) {
    v1::GridOptions grid = recipe.options.encoding().grid();
    grid.set_finest_resolution(resolution);
    double entries = 0;
    for (const kernels::GridLevel& level : GridLayout(grid, ShapeOf(recipe.domain)).levels)
      entries += 1.0 * level.entries * level.features;
    return entries <= budget;
  };
  recipe.Default({{"finest_resolution", LargestThatFits(1, recipe.longest_side(), fits)}});
}

}  // namespace

void CompleteEncoding(const Recipe& recipe) {
  const v1::EncodingOptions& encoding = recipe.options.encoding();
  if (encoding.has_grid()) CompleteGrid(recipe);
  if (encoding.has_positional()) {
    // The last octave is at about a third of the Nyquist frequency.
    recipe.Default({{"octaves", std::round(std::log2(recipe.resolved_side() / 3))},
                    {"lowest_frequency", std::numbers::pi},
                    {"with_coordinates", true}});
  }
  if (encoding.has_fourier()) {
    const double budget = recipe.options.has_max_parameters() ? recipe.options.max_parameters() : HUGE_VAL;
    recipe.Default({{"frequencies", std::min(128.0, std::floor(std::sqrt(budget) / 4))},
                    {"sigma", Rounded(recipe.resolved_side() / 20)},
                    {"spread", 3}});
  }
}

}  // namespace inr
