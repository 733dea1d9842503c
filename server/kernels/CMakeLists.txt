inr_library(kernels
  SOURCES cpu/activations.cc cpu/adam.cc cpu/chain.cc cpu/chain_program.cc cpu/chain_tile.cc cpu/cpu_kernels.cc
          cpu/grid.cc cpu/grid_pass.cc cpu/matmul.cc cpu/pointwise.cc cpu/rays.cc cpu/rescale.cc cpu/sampling.cc cpu/transpose.cc
          cpu/weight_pass.cc
  PUBLIC inr_base
  PRIVATE hwy::hwy)
target_compile_options(inr_kernels PRIVATE -O3 -ffp-contract=fast)
set_source_files_properties(cpu/rays.cc PROPERTIES COMPILE_OPTIONS -fno-math-errno)
# AVX-512 with and without bfloat16, AVX2 and SSE2 on x86, and NEON on Arm.
# The other instruction sets would add compile time but no speed.
target_compile_definitions(inr_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_DL|HWY_SSE4|HWY_SSSE3|HWY_ALL_SVE)")

if(INR_CUDA)
  inr_library(cuda_kernels SOURCES cuda/cuda_kernels.cu PUBLIC CUDA::cudart)
endif()
