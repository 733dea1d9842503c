// Binds the kernels to CUDA. They use the hardware only through the functions here, so tests/support/emulated_gpu.cc
// can bind the same kernels to the host.
#include <cuda_runtime.h>

#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdexcept>
#include <string>

#include "server/kernels/cuda/cuda_kernels.h"

#define INR_GPU cuda
#define INR_DEVICE __device__ __forceinline__
#define INR_HOST_DEVICE __host__ INR_DEVICE
#define INR_UNROLL _Pragma("unroll")
#define INR_NO_UNROLL _Pragma("unroll 1")

namespace inr::kernels::cuda {

INR_DEVICE int ThreadInBlock() { return threadIdx.x; }
INR_DEVICE int BlockThreads() { return blockDim.x; }
INR_DEVICE int BlockIndex() { return blockIdx.x; }
INR_DEVICE int BlockCount() { return gridDim.x; }
INR_DEVICE void SyncBlock() { __syncthreads(); }

INR_DEVICE char* SharedMemory() {
  extern __shared__ __align__(16) char shared[];
  return shared;
}

INR_DEVICE float WarpSum(float value) {
  INR_UNROLL for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

INR_DEVICE void AtomicIncrement(uint32_t* to) { atomicAdd(to, 1U); }

// `to` is aligned to kCount floats.
template <int kCount>
INR_DEVICE void AtomicAdd(float* to, const float* values) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kCount == 2) {
    atomicAdd(reinterpret_cast<float2*>(to), make_float2(values[0], values[1]));
  } else if constexpr (kCount == 4) {
    atomicAdd(reinterpret_cast<float4*>(to), make_float4(values[0], values[1], values[2], values[3]));
  } else
#endif
  {
    INR_UNROLL for (int i = 0; i < kCount; ++i) atomicAdd(to + i, values[i]);
  }
}

// Two float16 or bfloat16 numbers, the first in the low bits.
template <bool kBfloat>
INR_DEVICE uint32_t PackPair(float low, float high) {
  uint32_t bits;
  if constexpr (kBfloat) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    memcpy(&bits, &pair, sizeof(bits));
  } else {
    const __half2 pair = __floats2half2_rn(low, high);
    memcpy(&bits, &pair, sizeof(bits));
  }
  return bits;
}

INR_DEVICE float RoundToHalf(float value) { return __half2float(__float2half_rn(value)); }

// c (16 x 8) += a (16 x 16) b (16 x 8), across a warp.
template <bool kBfloat>
INR_DEVICE void MmaM16N8K16(const uint32_t* a, uint32_t b0, uint32_t b1, float* c) {
#define INR_MMA(type)                                                                 \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kBfloat) {
    INR_MMA("bf16");
  } else {
    INR_MMA("f16");
  }
#undef INR_MMA
}

// Transposes an 8 x 8 matrix of 16-bit numbers, across a warp.
INR_DEVICE uint32_t TransposeM8N8(uint32_t pair) {
  uint32_t transposed;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(pair));
  return transposed;
}

// Loads and transposes four such matrices from shared memory, across a warp. Each lane names one row.
INR_DEVICE void LoadTransposedM8N8X4(const void* row, uint32_t* pairs) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
}

// Stores 16 aligned bytes that the cache need not keep.
INR_DEVICE void StoreOnce(uint32_t* to, const uint32_t* words) {
  __stcs(reinterpret_cast<uint4*>(to), make_uint4(words[0], words[1], words[2], words[3]));
}

// How many of a kernel's largest blocks are to fit on a multiprocessor, which bounds its registers.
template <typename Kernel>
constexpr int MinBlocks() {
  if constexpr (requires { Kernel::kMinBlocks; }) return Kernel::kMinBlocks;
  return 1;
}

// A kernel is a function object. Being a grid constant, its arrays are indexed where they lie, and never copied.
template <typename Kernel>
__global__ void __launch_bounds__(Kernel::kMaxThreads, MinBlocks<Kernel>()) Run(const __grid_constant__ Kernel kernel) {
  kernel();
}

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

template <typename Kernel>
void Launch(const GpuHost& host, const Kernel& kernel, int64_t blocks, int threads, int shared_bytes = 0) {
  static_assert(sizeof(Kernel) <= 32764, "the limit on a kernel's arguments since CUDA 12.1");
  if (blocks == 0) return;
  // More than 48 KiB must be asked for. Every thread asks for the same, so that none takes it from another.
  if (shared_bytes > 48 << 10)
    Check(cudaFuncSetAttribute(Run<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, host.shared_bytes));
  Run<<<blocks, threads, shared_bytes, static_cast<cudaStream_t>(host.stream())>>>(kernel);
  Check(cudaGetLastError());
}

}  // namespace inr::kernels::cuda

#include "server/kernels/cuda/launches.h"

namespace inr::kernels {

std::unique_ptr<Kernels> MakeCudaKernels(GpuHost host) { return std::make_unique<cuda::GpuKernels>(std::move(host)); }

}  // namespace inr::kernels
