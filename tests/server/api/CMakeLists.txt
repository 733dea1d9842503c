inr_test(api SOURCES figures_test.cc scene_answers_test.cc LIBRARIES inr_api)
