// The steps that treat each element of a tile by itself.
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

void Activate(const Activation& activation, const float* z, int rows, int count, float* y) {
  VisitActivation(activation.kind, [=]<typename Formula>(Formula) HWY_ATTR {
    constexpr int kArity = Formula::kArity;
    const int part = rows / kArity * kTile;
    ForEachVector(rows / kArity, count, [=](int at) HWY_ATTR {
      V in[kArity];
      V out[kArity];
      INR_UNROLL for (int i = 0; i < kArity; ++i) in[i] = Load(z + at + i * part);
      Formula::Value(activation, in, out);
      INR_UNROLL for (int i = 0; i < kArity; ++i) Store(out[i], y + at + i * part);
    });
  });
}

void PullBackActivation(const Activation& activation, const float* z, const float* y, int rows, int count,
                        float* gradient) {
  VisitActivation(activation.kind, [=]<typename Formula>(Formula) HWY_ATTR {
    constexpr int kArity = Formula::kArity;
    const int part = rows / kArity * kTile;
    ForEachVector(rows / kArity, count, [=](int at) HWY_ATTR {
      V in[kArity];
      V out[kArity];
      V g[kArity];
      INR_UNROLL for (int i = 0; i < kArity; ++i) {
        in[i] = Load(z + at + i * part);
        out[i] = Load(y + at + i * part);
        g[i] = Load(gradient + at + i * part);
      }
      Formula::Pullback(activation, in, out, g);
      INR_UNROLL for (int i = 0; i < kArity; ++i) Store(g[i], gradient + at + i * part);
    });
  });
}

void Multiply(const float* a, const float* b, int rows, int count, float* product) {
  ForEachVector(rows, count, [=](int at) HWY_ATTR { Store(Load(a + at) * Load(b + at), product + at); });
}

void AddRowSums(const float* tile, int rows, int count, float* sums) {
  for (int row = 0; row < rows; ++row, tile += kTile) {
    V sum = hn::Zero(kFloats);
    int column = 0;
    for (; column + kLanes <= count; column += kLanes) sum += Load(tile + column);
    if (column < count) sum += hn::LoadN(kFloats, tile + column, count - column);
    sums[row] += hn::ReduceSum(kFloats, sum);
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

HWY_EXPORT(Activate);
HWY_EXPORT(PullBackActivation);
HWY_EXPORT(Multiply);
HWY_EXPORT(AddRowSums);
HWY_EXPORT(ScaledDifference);
HWY_EXPORT(RowExtent);

void Activate(const Activation& activation, const float* z, int rows, int count, float* y) {
  HWY_DYNAMIC_DISPATCH(Activate)(activation, z, rows, count, y);
}

void PullBackActivation(const Activation& activation, const float* z, const float* y, int rows, int count,
                        float* gradient) {
  HWY_DYNAMIC_DISPATCH(PullBackActivation)(activation, z, y, rows, count, gradient);
}

void Multiply(const float* a, const float* b, int rows, int count, float* product) {
  HWY_DYNAMIC_DISPATCH(Multiply)(a, b, rows, count, product);
}

void AddRowSums(const float* tile, int rows, int count, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddRowSums)(tile, rows, count, sums);
}

float ScaledDifference(const float* output, int rows, int count, float factor, float* target) {
  return HWY_DYNAMIC_DISPATCH(ScaledDifference)(output, rows, count, factor, target);
}

Extent RowExtent(const float* row, int count) { return HWY_DYNAMIC_DISPATCH(RowExtent)(row, count); }

}  // namespace inr::kernels
#endif
