# inr_library(NAME SOURCES file... [PUBLIC target...] [PRIVATE target...]) adds the static library inr_NAME.
function(inr_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(inr_${name} STATIC ${arg_SOURCES})
  target_include_directories(inr_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(inr_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Builds the tests of the engine's folders, which `ctest -L engine` runs.
add_custom_target(engine_tests)

# inr_test(NAME SOURCES file... LIBRARIES target...) adds the GoogleTest program NAME_test.
function(inr_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} inr_test_support GTest::gmock_main)
  target_compile_options(${name}_test PRIVATE -O1)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
  if(folder IN_LIST engine_folders)
    add_dependencies(engine_tests ${name}_test)
    set_tests_properties(${name} PROPERTIES LABELS engine)
  endif()
endfunction()
