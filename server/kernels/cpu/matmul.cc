// The one matrix product that serves forward passes, input gradients and weight gradients.
#include "server/kernels/cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/matmul.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

// A block of c is accumulated in registers: 32 of them with AVX-512 and NEON, otherwise 16.
constexpr bool kManyRegisters = kLanes == 16 || HWY_ARCH_ARM_A64;
constexpr int kMaxBlockVectors = kManyRegisters ? 4 : 2;
constexpr int BlockRows(int vectors) { return vectors == kMaxBlockVectors ? 6 : 8; }

// Spreads the fetching of the next step's memory over a product's blocks.
class Fetcher {
 public:
  explicit Fetcher(const MatMulArgs& args) {
    left_[0] = args.read_next[0];
    left_[1] = args.read_next[1];
    left_[2] = args.written_next;
    const size_t blocks = HWY_MAX(1, args.m / BlockRows(kMaxBlockVectors) * (args.n / (kMaxBlockVectors * kLanes)));
    for (int i = 0; i < kRanges; ++i) shares_[i] = (left_[i].size() / blocks / kLine + 1) * kLine;
  }

  HWY_INLINE void FetchShare() {
    INR_UNROLL for (int i = 0; i < kRanges; ++i) {
      const size_t share = HWY_MIN(shares_[i], left_[i].size());
      for (size_t at = 0; at < share; at += kLine) Fetch(left_[i][at], /*to_write=*/i + 1 == kRanges);
      left_[i] = left_[i].subspan(share);
    }
  }

 private:
  static HWY_INLINE void Fetch(const float& place, bool to_write) {
    if (!to_write) return __builtin_prefetch(&place, /*write=*/0, /*locality=*/2);
#if HWY_ARCH_X86
    // The built-in would only read the line, and leave it shared with another core.
    asm("prefetchw %0" : : "m"(place));
#else
    __builtin_prefetch(&place, /*write=*/1);
#endif
  }

  static constexpr size_t kLine = 16;
  static constexpr int kRanges = 3;
  std::span<const float> left_[kRanges];
  size_t shares_[kRanges];
};

template <bool kPaired>
HWY_INLINE V MultiplyAdd(V a, V b, V sum) {
  if constexpr (kPaired) {
    constexpr hn::Repartition<hwy::bfloat16_t, decltype(kFloats)> kPairs;
    V unused = hn::Zero(kFloats);  // Only instruction sets without the pairwise product write to it.
    return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kPairs, a), hn::BitCast(kPairs, b), sum, unused);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

template <bool kPaired, int kRows, int kVectors>
HWY_INLINE void Block(const MatMulArgs& args, int row, int column) {
  float* c = args.c + row * args.c_row_stride + column;
  const int c_row_stride = args.c_row_stride;
  V sum[kRows][kVectors];
  if (args.accumulate) {
    INR_UNROLL for (int i = 0; i < kRows; ++i) {
      INR_UNROLL for (int j = 0; j < kVectors; ++j) sum[i][j] = Load(c + i * c_row_stride + j * kLanes);
    }
  } else {
    INR_UNROLL for (int i = 0; i < kRows; ++i) {
      const V bias = hn::Set(kFloats, args.bias == nullptr ? 0.0F : args.bias[row + i]);
      INR_UNROLL for (int j = 0; j < kVectors; ++j) sum[i][j] = bias;
    }
  }
  const int64_t a_row_stride = args.a_row_stride;
  const float* a = args.a + row * a_row_stride;
  const float* b = args.b + column;
  for (int k = args.k; k > 0; --k, a += args.a_column_stride, b += args.b_row_stride) {
    V b_row[kVectors];
    INR_UNROLL for (int j = 0; j < kVectors; ++j) b_row[j] = Load(b + j * kLanes);
    INR_UNROLL for (int i = 0; i < kRows; ++i) {
      const V a_value = hn::Set(kFloats, a[i * a_row_stride]);
      INR_UNROLL for (int j = 0; j < kVectors; ++j) sum[i][j] = MultiplyAdd<kPaired>(a_value, b_row[j], sum[i][j]);
    }
  }
  INR_UNROLL for (int i = 0; i < kRows; ++i) {
    INR_UNROLL for (int j = 0; j < kVectors; ++j) Store(sum[i][j], c + i * c_row_stride + j * kLanes);
  }
}

// The rows from `row` on: as many blocks of kRows as fit, then smaller ones.
template <bool kPaired, int kRows, int kVectors>
HWY_INLINE void Panel(const MatMulArgs& args, int row, int column, Fetcher& fetcher) {
  for (; row + kRows <= args.m; row += kRows) {
    fetcher.FetchShare();
    Block<kPaired, kRows, kVectors>(args, row, column);
  }
  if constexpr (kRows > 1) Panel<kPaired, (kRows > 4 ? 4 : kRows - 1), kVectors>(args, row, column, fetcher);
}

template <bool kPaired, int kVectors>
HWY_INLINE void Panels(const MatMulArgs& args, int column, Fetcher& fetcher) {
  for (; column + kVectors * kLanes <= args.n; column += kVectors * kLanes) {
    Panel<kPaired, BlockRows(kVectors), kVectors>(args, 0, column, fetcher);
  }
  if constexpr (kVectors > 1) Panels<kPaired, kVectors / 2>(args, column, fetcher);
}

bool HasBfloat16() { return HWY_NATIVE_DOT_BF16; }

void MatMul(const MatMulArgs& args) {
  Fetcher fetcher(args);
  if constexpr (HWY_NATIVE_DOT_BF16) {
    if (args.paired) return Panels<true, kMaxBlockVectors>(args, 0, fetcher);
  }
  Panels<false, kMaxBlockVectors>(args, 0, fetcher);
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(HasBfloat16);
HWY_EXPORT(MatMul);

bool HasBfloat16() { return HWY_DYNAMIC_DISPATCH(HasBfloat16)(); }

void MatMul(const MatMulArgs& args) { HWY_DYNAMIC_DISPATCH(MatMul)(args); }

}  // namespace inr::kernels
#endif
