inr_test(render SOURCES tracer_test.cc LIBRARIES inr_render inr_tasks inr_training)
