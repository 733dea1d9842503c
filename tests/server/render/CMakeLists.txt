inr_test(render SOURCES rays_test.cc LIBRARIES inr_render)
