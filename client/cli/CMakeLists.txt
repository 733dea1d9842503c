inr_library(cli
  SOURCES command_line.cc commands.cc files.cc interrupts.cc progress_display.cc requests.cc scene_commands.cc
          text.cc view_folder.cc
          compare/chart.cc compare/compare.cc compare/curves.cc compare/design.cc compare/html.cc compare/inputs.cc
          compare/page.cc compare/results.cc compare/runner.cc compare/sheet.cc compare/tables.cc
  PUBLIC inr_client
  PRIVATE inr_npy absl::cleanup CLI11::CLI11 indicators::indicators)
target_compile_definitions(inr_cli PRIVATE INR_VERSION="${PROJECT_VERSION}")
target_compile_options(inr_cli PRIVATE -O1)

add_executable(inr main.cc)
target_link_libraries(inr PRIVATE inr_cli absl::log_globals absl::log_initialize)
