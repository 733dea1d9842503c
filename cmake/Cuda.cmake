# The CUDA language, and the targets CUDA::cudart and LibTorchCuda.

# Machine code for Ampere, Ada and Hopper, and PTX for whatever is later.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs to compile for")
endif()
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)
# The same copy of the runtime as LibTorch's.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
# Line numbers are for compute-sanitizer and profilers, and cost no speed.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo>")

find_package(CUDAToolkit REQUIRED)

# torch_cuda registers its operators from static initialisers, so it is needed even if none of its symbols is.
set(CMAKE_LINK_LIBRARY_USING_always LINKER:--push-state,--no-as-needed <LINK_ITEM> LINKER:--pop-state)
set(CMAKE_LINK_LIBRARY_USING_always_SUPPORTED ON)

find_library(TORCH_CUDA_LIBRARY torch_cuda REQUIRED)
find_library(TORCH_C10_CUDA_LIBRARY c10_cuda REQUIRED)
add_library(LibTorchCuda INTERFACE IMPORTED)
target_link_libraries(LibTorchCuda INTERFACE
  $<LINK_LIBRARY:always,${TORCH_CUDA_LIBRARY}> ${TORCH_C10_CUDA_LIBRARY} LibTorch CUDA::cudart)
