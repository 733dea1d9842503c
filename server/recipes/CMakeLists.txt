inr_library(recipes
  SOURCES architectures.cc encodings.cc filter_recipes.cc gaussian_recipes.cc grid_recipes.cc recipe.cc relu_recipes.cc
          scene_recipes.cc sine_recipes.cc
  PUBLIC inr_base
  PRIVATE inr_networks inr_serving)
