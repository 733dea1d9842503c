// The multiplicative and the band-limited networks.
#include <algorithm>
#include <cmath>

#include "server/base/limits.h"
#include "server/networks/banf.h"
#include "server/recipes/recipe.h"

namespace inr {

void CompleteMfn(const Recipe& recipe) {
  CompleteEncoding(recipe);
  if (recipe.encoded()) recipe.Default({{"input_scale", 4}, {"filter", "fourier"}});
  recipe.Default({{"hidden_layers", 4},
                  {"filter", "gabor"},
                  {"input_scale", recipe.paper() ? 256 : Rounded(recipe.resolved_side() * 0.7)},
                  {"weight_scale", 1},
                  {"gamma_shape", 6}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) return recipe.TrainFast({.matrices = 0.07, .rest = 7e-3, .alone = 3e-3, .first = 3});
  recipe.Default({{"output", "signed"}});
  recipe.TrainAsPublished(1e-2, 1, 10'000, Recipe::kFullBatch);
}

void CompleteBacon(const Recipe& recipe) {
  CompleteEncoding(recipe);
  recipe.Default(
      {{"hidden_layers", std::max(5, recipe.network().bacon().detail_levels())},
       {"bandwidth",
        recipe.paper() ? 1 : Rounded(std::min(1.0, std::max(recipe.resolved_side(), 64.0) / recipe.longest_side()))}});
  recipe.Default({{"detail_levels", std::min(3, recipe.network().hidden_layers())}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) {
    recipe.Default({{"output", "signed"}});
    return recipe.TrainFast({.matrices = 0.06, .rest = 7e-3, .alone = 6e-3, .bias = 8});
  }
  recipe.Default({{"output", "unit"}, {"optimizer", "amsgrad"}});
  recipe.TrainAsPublished(5e-3, 1, 5001, Recipe::kFullBatch);
}

void CompleteBanf(const Recipe& recipe) {
  recipe.Default({{"detail_levels", 3},
                  {"kernel", "sinc"},
                  {"initialization", recipe.paper() ? "fan-in" : "he"},
                  {"hidden_layers", recipe.paper() || recipe.options.encoding_name() != "multi-grid" ? 2 : 0},
                  {"width", 32},
                  {"finest_rate", recipe.paper() ? 0.5 : 1}});
  const auto size_for = [](const Recipe& sized, int64_t lattice) {
    sized.Default({{"lattice", lattice}});
    if (sized.options.encoding_name() == "multi-grid") {
      const int32_t side = sized.network().banf().lattice();
      sized.Default({{"finest_resolution", side},
                     {"levels", sized.paper() ? 5 : 2},
                     {"table_size", 0},
                     {"interpolation", "linear"},
                     {"features", sized.paper() ? 2 : sized.domain.channels()},
                     {"grid_precision", sized.paper() ? "float32" : "float16"},
                     {"grid_learning_rate", sized.paper() ? 1e-3 : 0.03}});
      const v1::GridOptions& grid = sized.options.encoding().grid();
      sized.Default(
          {{"growth",
            sized.paper() ? std::pow(grid.finest_resolution() / 16.0, 1.0 / std::max(1, grid.levels() - 1)) : 4}});
    }
    CompleteEncoding(sized);
    const std::vector<int32_t> sides = BanfGridSides(sized.options);
    sized.options.mutable_network()->mutable_banf()->mutable_grid_sides()->Assign(sides.begin(), sides.end());
  };
  const auto fits = [&](int64_t lattice) {
    v1::FitOptions tried = recipe.options;
    size_for({recipe.domain, tried, recipe.on_gpu}, lattice);
    return CountParameters(recipe.domain, tried).stored <= recipe.options.max_parameters();
  };
  const bool shrinks = recipe.options.has_max_parameters() && !recipe.network().banf().has_lattice();
  const double room = std::pow(0.99 * limits::kLatticePoints / recipe.samples(), 1.0 / recipe.domain.size_size());
  const auto largest = static_cast<int64_t>(recipe.longest_side() * std::min(room, 1.0));
  size_for(recipe, shrinks ? LargestThatFits(1, largest, fits) : largest);

  if (recipe.paper()) {
    recipe.Default({{"output", "unit"}, {"optimizer", "rmsprop"}, {"beta2", 0.99}});
    return recipe.TrainAsPublished(1e-3, 1, 1800, Recipe::kFullBatch);
  }
  // Every step evaluates a whole lattice, so small batches would save little.
  recipe.Default({{"learning_rate", recipe.network().hidden_layers() == 0 ? 1e-3 : 1e-2}});
  recipe.DefaultBatch(Recipe::kFullBatch);
  recipe.DefaultSteps(120);
}

}  // namespace inr
