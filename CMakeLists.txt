cmake_minimum_required(VERSION 3.28)
project(inr VERSION 0.1.0 LANGUAGES CXX)

option(INR_ENGINE_ONLY "Build only the engine, which needs no gRPC, decoders or databases" OFF)
option(INR_CUDA "Build the CUDA kernels, and link LibTorch for CUDA" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
if(INR_CUDA)
  include(cmake/Cuda.cmake)
endif()
include(cmake/Targets.cmake)
enable_testing()

# Each folder is one library. Its tests are in the folder of the same name under tests/.
set(engine_folders server/base server/kernels server/scenes server/tensors server/encodings server/extractors server/networks
                   server/render server/tasks server/serving server/evaluation server/recipes
                   server/training server/devices)
set(folders ${engine_folders})
if(NOT INR_ENGINE_ONLY)
  list(APPEND folders server/formats server/meshing server/storage server/queue server/metrics server/worker
                      server/http server/api server/rpc server/inrd client/cpp client/cli)
endif()

add_subdirectory(proto)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(tests)
