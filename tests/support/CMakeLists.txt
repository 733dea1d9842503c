add_library(inr_test_support INTERFACE)
target_link_libraries(inr_test_support INTERFACE inr_base GTest::gmock)
target_compile_definitions(inr_test_support INTERFACE INR_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
