inr_library(server SOURCES address.cc server.cc PUBLIC inr_http inr_rpc PRIVATE inr_devices)

add_executable(inrd main.cc)
target_compile_definitions(inrd PRIVATE INR_VERSION="${PROJECT_VERSION}")
# The option parser is one large header, and nothing here is hot.
target_compile_options(inrd PRIVATE -O0)
target_link_libraries(inrd PRIVATE inr_server absl::log_globals absl::log_initialize CLI11::CLI11)
