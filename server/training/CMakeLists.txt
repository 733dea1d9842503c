inr_library(training
  SOURCES fit.cc learning_curve.cc muon.cc optimizer.cc plan.cc scene_plan.cc schedule.cc trainer.cc update.cc
  PUBLIC inr_base inr_serving
  PRIVATE inr_recipes inr_tasks)
