// The steps that treat each row or element of a tile by itself.
#include "server/kernels/cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/pointwise.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

// Calls `body` with the offset of each vector in the first `rows` rows.
template <typename Body>
HWY_INLINE void ForEachVector(int rows, int count, const Body& body) {
  if (count == kTile) {
    _Pragma("GCC unroll 4") for (int at = 0; at < rows * kTile; at += kLanes) body(at);
    return;
  }
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < count; column += kLanes) body(row * kTile + column);
  }
}

void ScaleRows(const float* from, int rows, int columns, const float* factors, const float* biases, bool accumulate,
               float* to) {
  for (int row = 0; row < rows; ++row, from += kTile, to += kTile) {
    const V factor = hn::Set(kFloats, factors[row]);
    const V bias = hn::Set(kFloats, biases == nullptr ? 0 : biases[row]);
    for (int i = 0; i < columns; i += kLanes)
      Store(hn::MulAdd(Load(from + i), factor, accumulate ? Load(to + i) : bias), to + i);
  }
}

void AddRowProducts(const float* a, int a_rows, const float* b, int b_rows, int columns, float* sums) {
  // A vector of products at a time, so that their lanes are summed together.
  for (int i = 0, j = 0; i < a_rows; sums += kLanes) {
    V products[kLanes];
    INR_UNROLL for (V& product : products) {
      product = Splat(0);
      if (i == a_rows) continue;
      const float* x = a + i * kTile;
      const float* y = b + (b_rows == 0 ? i : j) * kTile;
      if (columns == kTile) {
        INR_UNROLL for (int at = 0; at < kTile; at += kLanes) product = hn::MulAdd(Load(x + at), Load(y + at), product);
      } else {
        for (int at = 0; at < columns; at += kLanes) product = hn::MulAdd(Load(x + at), Load(y + at), product);
      }
      if (++j >= b_rows) {
        j = 0;
        ++i;
      }
    }
    INR_UNROLL for (int count = kLanes / 2; count > 0; count /= 2) {
      INR_UNROLL for (int k = 0; k < count; ++k) {
        products[k] = hn::ConcatEven(kFloats, products[2 * k + 1], products[2 * k]) +
                      hn::ConcatOdd(kFloats, products[2 * k + 1], products[2 * k]);
      }
    }
    Store(Load(sums) + products[0], sums);
  }
}

void SumColumnProducts(const float* a, const float* b, int rows, int columns, float* sums) {
  for (int column = 0; column < columns; column += kLanes) {
    V sum = Splat(0);
    for (int at = column; at < rows * kTile; at += kTile) sum = hn::MulAdd(Load(a + at), Load(b + at), sum);
    Store(sum, sums + column);
  }
}

void AddRows(const float* from, int from_stride, int rows, int columns, float* to, int to_stride) {
  for (int row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    int i = 0;
    for (; i + kLanes <= columns; i += kLanes) Store(Load(to + i) + Load(from + i), to + i);
    for (; i < columns; ++i) to[i] += from[i];
  }
}

void PackPairs(std::span<const float> low, std::span<const float> high, float* pairs) {
  size_t i = 0;
  for (; i + kLanes <= high.size(); i += kLanes) Store(PackPair(Load(&low[i]), Load(&high[i])), pairs + i);
  for (; i < low.size(); i += kLanes) {
    const V rest = i < high.size() ? hn::LoadN(kFloats, &high[i], high.size() - i) : Splat(0);
    hn::StoreN(PackPair(hn::LoadN(kFloats, &low[i], low.size() - i), rest), kFloats, pairs + i, low.size() - i);
  }
}

float ScaledDifference(const float* output, int rows, int count, float factor, float* target) {
  V squares = hn::Zero(kFloats);
  ForEachVector(rows, count, [&](int at) HWY_ATTR {
    const V difference =
        hn::IfThenElseZero(hn::FirstN(kFloats, count - at % kTile), Load(output + at) - Load(target + at));
    squares = hn::MulAdd(difference, difference, squares);
    Store(difference * Splat(factor), target + at);
  });
  return hn::ReduceSum(kFloats, squares);
}

Extent RowExtent(const float* row, int count) {
  V low = Splat(1);
  V high = Splat(0);
  for (int column = 0; column < count; column += kLanes) {
    const V x = Clamp(hn::IfThenElse(hn::FirstN(kFloats, count - column), Load(row + column), Splat(row[0])), 0, 1);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
  }
  return {hn::ReduceMin(kFloats, low), hn::ReduceMax(kFloats, high)};
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(ScaleRows);
HWY_EXPORT(AddRowProducts);
HWY_EXPORT(SumColumnProducts);
HWY_EXPORT(AddRows);
HWY_EXPORT(PackPairs);
HWY_EXPORT(ScaledDifference);
HWY_EXPORT(RowExtent);

void ScaleRows(const float* from, int rows, int columns, const float* factors, const float* biases, bool accumulate,
               float* to) {
  HWY_DYNAMIC_DISPATCH(ScaleRows)(from, rows, columns, factors, biases, accumulate, to);
}

void AddRowProducts(const float* a, int a_rows, const float* b, int b_rows, int columns, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddRowProducts)(a, a_rows, b, b_rows, columns, sums);
}

void SumColumnProducts(const float* a, const float* b, int rows, int columns, float* sums) {
  HWY_DYNAMIC_DISPATCH(SumColumnProducts)(a, b, rows, columns, sums);
}

void AddRows(const float* from, int from_stride, int rows, int columns, float* to, int to_stride) {
  HWY_DYNAMIC_DISPATCH(AddRows)(from, from_stride, rows, columns, to, to_stride);
}

void PackPairs(std::span<const float> low, std::span<const float> high, float* pairs) {
  HWY_DYNAMIC_DISPATCH(PackPairs)(low, high, pairs);
}

float ScaledDifference(const float* output, int rows, int count, float factor, float* target) {
  return HWY_DYNAMIC_DISPATCH(ScaledDifference)(output, rows, count, factor, target);
}

Extent RowExtent(const float* row, int count) { return HWY_DYNAMIC_DISPATCH(RowExtent)(row, count); }

}  // namespace inr::kernels
#endif
