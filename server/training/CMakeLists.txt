inr_library(training
  SOURCES architectures.cc fit.cc grid_recipes.cc learning_curve.cc optimizer.cc plan.cc recipes.cc siren_recipe.cc trainer.cc
          update.cc
  PUBLIC inr_base inr_serving
  PRIVATE inr_tasks)
