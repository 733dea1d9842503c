# inr_proto holds the messages, and is all that the engine sees. inr_grpc adds the service stubs.
set(services grpc/health/v1/health.proto inr/v1/architecture.proto inr/v1/job.proto inr/v1/model.proto inr/v1/query.proto inr/v1/signal.proto)
set(messages inr/v1/array.proto inr/v1/encoding.proto inr/v1/network.proto inr/v1/option_spec.proto
             inr/v1/options.proto inr/v1/radiance.proto inr/v1/scene.proto inr/v1/training.proto ${services})

protobuf_generate(OUT_VAR message_sources PROTOS ${messages} IMPORT_DIRS .)
inr_library(proto SOURCES ${message_sources} PUBLIC protobuf::libprotobuf)
target_include_directories(inr_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(inr_generated_code DEPENDS inr_proto)

if(NOT INR_ENGINE_ONLY)
  protobuf_generate(OUT_VAR stub_sources PROTOS ${services} IMPORT_DIRS . LANGUAGE grpc
                    GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                    PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
  inr_library(grpc SOURCES ${stub_sources} PUBLIC inr_proto gRPC::grpc++)
  target_compile_options(inr_grpc PRIVATE -O1)
  # The stubs are mostly templates that every file instantiates again, so they compile fastest as one.
  set_target_properties(inr_grpc PROPERTIES UNITY_BUILD ON)
  add_dependencies(inr_generated_code inr_grpc)
endif()
