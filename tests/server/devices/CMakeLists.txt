inr_test(devices SOURCES gpu_test.cc self_check_test.cc ${PROJECT_SOURCE_DIR}/tests/support/emulated_gpu.cc
         LIBRARIES inr_devices inr_render inr_tasks inr_training)
# The kernels read shared memory as both tiles and floats.
set_source_files_properties(${PROJECT_SOURCE_DIR}/tests/support/emulated_gpu.cc PROPERTIES COMPILE_OPTIONS
                            "-O2;-fno-strict-aliasing;-Wno-maybe-uninitialized")
