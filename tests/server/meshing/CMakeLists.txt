inr_test(meshing SOURCES meshing_test.cc LIBRARIES inr_meshing)
