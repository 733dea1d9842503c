// ReLU networks, alone and after sinusoids.
#include <cmath>

#include "server/recipes/recipe.h"

namespace inr {

void CompleteRelu(const Recipe& recipe) {
  CompleteEncoding(recipe);
  recipe.Default({{"hidden_layers", 4}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) {
    return recipe.TrainFast(
        recipe.encoded() ? Recipe::Rates{.matrices = 0.035, .rest = 4e-3, .alone = 4e-3, .adam_overtakes = false}
                         : Recipe::Rates{.matrices = 0.12, .rest = 7e-3, .alone = 0.01, .adam_overtakes = false});
  }
  // INCODE's protocol for pictures, with FINER's rate for this baseline.
  recipe.Default({{"initialization", "fan-in"}, {"output", "unit"}});
  recipe.TrainAsPublished(1e-3, 0.1, 501, 65536);
}

void CompleteReluPe(const Recipe& recipe) {
  if (recipe.paper())
    recipe.Default(
        {{"octaves", recipe.domain.size_size() == 3 ? 10 : std::floor(std::log2(recipe.longest_side() / 12.0))}});
  CompleteRelu(recipe);
}

void CompleteFourier(const Recipe& recipe) {
  if (!recipe.paper()) return CompleteRelu(recipe);
  recipe.Default({{"sigma", 10},
                  {"spread", 0},
                  {"hidden_layers", 3},
                  {"initialization", "fan-in"},
                  {"coordinates", "positive"},
                  {"output", "sigmoid"}});
  if (!recipe.options.has_max_parameters()) recipe.Default({{"frequencies", 256}});
  recipe.DefaultSize("width", 256, {"frequencies"});
  recipe.TrainAsPublished(1e-4, 1, 2000, Recipe::kFullBatch);
}

}  // namespace inr
