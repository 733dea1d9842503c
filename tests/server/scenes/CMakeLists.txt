inr_test(scenes SOURCES camera_test.cc layout_test.cc paths_test.cc space_test.cc LIBRARIES inr_scenes)
