// SIREN and the networks that descend from it.
#include <algorithm>
#include <cmath>

#include "server/recipes/recipe.h"

namespace inr {
namespace {

// The papers' 30 suits about 100 pixels. A first layer's frequencies must follow the signal's size, unless an encoding
// has seen to that.
double FirstOmega(const Recipe& recipe, double per_sample) {
  if (recipe.encoded()) return 10;
  return recipe.paper() ? 30 : Rounded(recipe.resolved_side() * per_sample * (recipe.smooth() ? 0.6 : 1));
}

int Depth(const Recipe& recipe) { return !recipe.paper() && recipe.smooth() ? 2 : 4; }

// A bias moves a sine's phase by omega times its step, which at the weights' rate upsets the first layer.
Recipe::Rates SineRates(const Recipe& recipe, double omega) {
  return {.matrices = recipe.smooth() ? 0.016 : 0.032, .rest = 9e-3 / omega, .alone = 5e-3 / omega, .bias = 0.2};
}

}  // namespace

void CompleteSiren(const Recipe& recipe) {
  CompleteEncoding(recipe);
  recipe.Default({{"hidden_layers", Depth(recipe)}, {"omega", 30}, {"first_omega", FirstOmega(recipe, 0.34)}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) return recipe.TrainFast(SineRates(recipe, recipe.network().siren().omega()));
  recipe.Default({{"output", "signed"}});
  recipe.TrainAsPublished(1e-4, 1, 10'000, Recipe::kFullBatch);
}

void CompleteFiner(const Recipe& recipe) {
  CompleteEncoding(recipe);
  recipe.Default({{"hidden_layers", Depth(recipe)},
                  {"omega", 30},
                  {"first_omega", FirstOmega(recipe, 0.18)},
                  {"first_bias", recipe.paper() ? 1 / std::sqrt(recipe.domain.size_size()) : 1}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) return recipe.TrainFast(SineRates(recipe, recipe.network().finer().omega()));
  recipe.Default({{"output", "signed"}});
  recipe.TrainAsPublished(5e-4, 0.1, 5000, Recipe::kFullBatch);
}

void CompleteIncode(const Recipe& recipe) {
  CompleteEncoding(recipe);
  const int axes = recipe.domain.size_size();
  recipe.Default({{"extractor", axes == 1 ? "mfcc" : axes == 2 ? "resnet" : axes == 3 ? "r3d" : "sequence"}});
  recipe.Default({{"hidden_layers", Depth(recipe)},
                  {"omega", 30},
                  {"first_omega", FirstOmega(recipe, 0.33)},
                  {"thumbnail", recipe.paper() || axes == 1 ? 0 : 64},
                  {"train_extractor", recipe.paper()},
                  {"harmonizer_layers", 2},
                  {"harmonizer_width", recipe.network().incode().extractor() == v1::IncodeOptions::MFCC ? 50 : 64},
                  {"harmonizer_neck", 32},
                  {"harmonizer_bias", recipe.paper() ? 0.312 : 0.03},
                  {"harmonizer_norm", false},
                  {"amplitude_penalty", 0.1993},
                  {"frequency_penalty", 0.0196},
                  {"phase_penalty", 0.0588},
                  {"offset_penalty", 0.0269}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper()) return recipe.TrainFast(SineRates(recipe, recipe.network().incode().omega()));
  recipe.Default({{"output", "unit"}});
  recipe.TrainAsPublished(9e-4, 0.1, 501, 65536);
}

void CompleteTuner(const Recipe& recipe) {
  CompleteEncoding(recipe);
  if (recipe.encoded()) recipe.Default({{"period", 12}, {"band", 1}, {"low_band", 1}});
  if (recipe.paper()) {
    recipe.Default(
        {{"band", recipe.longest_side() / 6}, {"low_band", 10}, {"low_share", 0.7}, {"bound_rule", "released"}});
  } else {
    recipe.Default({{"band", std::round(recipe.resolved_side() / 4)},
                    {"low_band", std::ceil(recipe.resolved_side() / 25)},
                    {"low_share", 0.4},
                    {"bound_rule", "stated"}});
  }
  recipe.Default({{"hidden_layers", 2},
                  {"period", 4},
                  {"omega", 30},
                  {"bounds", "fixed"},
                  {"low_bound", 1},
                  {"high_bound", 0.6},
                  {"deep_bound", 1},
                  {"bound_penalty", 2e-5}});
  recipe.DefaultSize("width", 256, {"input_width"});
  if (!recipe.paper())
    return recipe.TrainFast({.matrices = 0.09,
                             .rest = 0.021 / recipe.network().tuner().omega(),
                             .alone = 0.012 / recipe.network().tuner().omega()});
  recipe.Default({{"output", "unit"}});
  recipe.TrainAsPublished(5e-4, 1, 5000, 65536);
}

void CompleteSmn(const Recipe& recipe) {
  // Without phases, sine masks can only make an even function, and grids that start at zero get no gradient.
  recipe.Default({{"with_phases", !recipe.paper() || recipe.network().smn().mask() == v1::SmnOptions::SINE ||
                                      recipe.options.encoding().has_grid()}});
  CompleteEncoding(recipe);
  // The product of many masks vanishes.
  if (!recipe.paper() && recipe.network().hidden_layers() > 8) recipe.Default({{"modulation", "sum"}});
  recipe.Default({{"hidden_layers", 3},
                  {"input_gain", recipe.encoded() ? 0.03
                                 : recipe.paper() ? 4
                                                  : Rounded(recipe.resolved_side() / 130)},
                  {"sines", 3},
                  {"low_omega", 8},
                  {"middle_omega", 40},
                  {"high_omega", 120},
                  {"low_amplitude", 1.3},
                  {"middle_amplitude", 0.3},
                  {"high_amplitude", 1.3},
                  {"learn_amplitudes", true},
                  {"modulation", "product"},
                  {"mask", "relu"},
                  {"self_mask", true},
                  {"output", "sigmoid"}});
  recipe.DefaultSize("width", 256);
  if (!recipe.paper())
    return recipe.TrainFast(
        {.matrices = 0.028, .rest = 0.015, .alone = 0.015, .first = 0.25, .bias = 0.1, .adam_overtakes = false});
  recipe.Default({{"schedule", "plateau"}, {"sampling", "continuous"}});
  recipe.TrainAsPublished(2e-2, 0.5, 5000, Recipe::kFullBatch);
}

}  // namespace inr
