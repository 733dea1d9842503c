// The networks whose activations have a Gaussian envelope.
#include <algorithm>

#include "server/recipes/recipe.h"

namespace inr {

void CompleteGauss(const Recipe& recipe) {
  CompleteEncoding(recipe);
  if (recipe.encoded()) recipe.Default({{"first_scale", 3}});
  if (!recipe.paper())
    recipe.Default({{"first_scale", Rounded(recipe.resolved_side() / 10)}, {"scale", 6 * recipe.Damping(4, 0.37)}});
  recipe.Default({{"hidden_layers", 4}, {"first_scale", 30}, {"scale", 30}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper())
    return recipe.TrainFast({.matrices = 0.02, .rest = 2e-3, .alone = 2e-3, .first = 0.2, .bias = 0.1});
  // FINER's recipe for this baseline.
  recipe.Default({{"output", "signed"}});
  recipe.TrainAsPublished(5e-3, 0.1, 5000, Recipe::kFullBatch);
}

void CompleteWire(const Recipe& recipe) {
  CompleteEncoding(recipe);
  if (recipe.encoded()) recipe.Default({{"first_omega", 4}, {"first_scale", 2}});
  if (!recipe.paper()) {
    const double size = recipe.resolved_side() + 32;
    recipe.Default({{"first_omega", Rounded(size / 8)},
                    {"first_scale", Rounded(size / 160)},
                    {"omega", 3 * recipe.Damping(3, 0.3)},
                    {"scale", 3 * recipe.Damping(3, 0.3)}});
  }
  recipe.Default({{"hidden_layers", 3}, {"first_omega", 20}, {"omega", 20}, {"first_scale", 30}, {"scale", 30}});
  recipe.DefaultSize("width", recipe.paper() ? 300 : 272);
  if (!recipe.paper())
    return recipe.TrainFast(
        {.matrices = 0.02, .rest = 2e-3, .alone = 1.2e-3, .first = 0.5, .bias = 0.1, .adam_overtakes = false});
  recipe.Default({{"output", "unit"}});
  recipe.TrainAsPublished(5e-3 * std::min(1.0, 65536.0 / recipe.samples()), 0.1, 2000, 65536);
}

}  // namespace inr
