inr_test(training SOURCES extension_test.cc fit_test.cc plan_test.cc LIBRARIES inr_training inr_render inr_tasks)
inr_test(scores SOURCES scores_test.cc LIBRARIES inr_training inr_tasks)
inr_test(architectures SOURCES architectures_test.cc optimizer_test.cc LIBRARIES inr_training inr_recipes inr_tasks)
inr_test(scene_fits SOURCES scene_test.cc LIBRARIES inr_training inr_recipes inr_tasks)
