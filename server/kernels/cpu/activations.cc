// The steps on either side of a layer's activation. Each takes two rows and two vectors of columns at a time, which is
// what pairing in bfloat16 needs, and what a paired activation reads.
#include <numbers>

#include "server/kernels/cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/activations.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

// The coefficients are minimax fits, lowest power first.
template <typename... Rest>
HWY_INLINE V Polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

// Adding it rounds a float below 2^22 to an integer, which is then in the low bits.
constexpr double kRounder = 3 << 22;

// Returns the power of two that is nearest to exp(x), and sets its exponent.
HWY_INLINE V NearestPowerOfTwo(V x, V& octaves) {
  const V shifted = hn::MulAdd(hn::Min(x, Splat(88)), Splat(std::numbers::log2e), Splat(kRounder + 127));
  octaves = shifted - Splat(kRounder + 127);
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kUints, shifted)));
}

// Takes exp(x). Those below e^-40 become zero, since their products would be denormal numbers, which are slow.
HWY_INLINE V FlushTiny(V x, V exponential) { return hn::IfThenZeroElse(x < Splat(-40), exponential); }

HWY_INLINE V Held(V x) { return x; }

#define INR_INLINE HWY_INLINE

// To float32's precision. A sine and a cosine of one angle share most of their work, which Highway's own do not.
namespace exact {

// Returns the angle less a whole number of half turns, and sets the sign bit that those cause.
HWY_INLINE V Reduce(V x, V& sign) {
  const V shifted = hn::MulAdd(x, Splat(std::numbers::inv_pi), Splat(kRounder));
  const V turns = shifted - Splat(kRounder);
  sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::BitCast(kUints, shifted)));
  // Pi is split so that the first product is exact, with a fused multiply-add or, below 10^5, without.
  constexpr double kHigh = HWY_NATIVE_FMA ? std::numbers::pi_v<float> : 201.0 / 64;
  return hn::NegMulAdd(turns, Splat(std::numbers::pi - kHigh), hn::NegMulAdd(turns, Splat(kHigh), x));
}

HWY_INLINE V Sin(V x) {
  V sign;
  const V r = Reduce(x, sign);
  return hn::Xor(r, sign) * Polynomial(r * r, 0.999999995, -0.166666567, 0.00833302517, -0.000198074201, 2.60190551e-6);
}

HWY_INLINE V Cos(V x) {
  V sign;
  const V r = Reduce(x, sign);
  return hn::Xor(Polynomial(r * r, 0.999999954, -0.499999054, 0.041663585, -0.00138537057, 2.31539571e-5), sign);
}

HWY_INLINE V Exp(V x) {
  // The logarithm of 2 is split as pi is.
  constexpr double kHigh = 355.0 / 512;
  V octaves;
  const V power = NearestPowerOfTwo(x, octaves);
  const V rest = hn::NegMulAdd(octaves, Splat(std::numbers::ln2 - kHigh), hn::NegMulAdd(octaves, Splat(kHigh), x));
  return FlushTiny(
      x, power * Polynomial(rest, 1.00000007, 0.99999969, 0.499988905, 0.166675784, 0.0419158784, 0.00829758382));
}

#include "server/kernels/math/activations-inl.h"

}  // namespace exact

// To 3e-4, a tenth of bfloat16's rounding.
namespace coarse {

HWY_INLINE V WithinHalfATurn(V x) {
  const V turns = x * Splat(std::numbers::inv_pi / 2);
  return turns - hn::Round(turns);
}

HWY_INLINE V Sin(V x) {
  const V r = WithinHalfATurn(x);
  return r * Polynomial(r * r, 6.27863545, -41.0937305, 77.9303464, -56.0863845);
}

HWY_INLINE V Cos(V x) {
  const V r = WithinHalfATurn(x);
  return Polynomial(r * r, 0.999959825, -19.7310433, 64.673454, -82.403671, 45.6467682);
}

HWY_INLINE V Exp(V x) {
  V octaves;
  const V power = NearestPowerOfTwo(x, octaves);
  const V rest = hn::MulSub(x, Splat(std::numbers::log2e), octaves);
  // NOLINTNEXTLINE(modernize-use-std-numbers): a fitted coefficient is near ln 2.
  return FlushTiny(x, power * Polynomial(rest, 0.999928073, 0.693260986, 0.242611133, 0.0551716688));
}

#include "server/kernels/math/activations-inl.h"  // NOLINT(readability-duplicate-include): for this precision.

}  // namespace coarse

#undef INR_INLINE

template <typename Visitor>
HWY_INLINE void VisitFormula(const Activation& activation, bool is_coarse, const Visitor& visitor) {
  if constexpr (HWY_NATIVE_DOT_BF16) {
    if (is_coarse) return coarse::VisitActivation(activation.kind, visitor);
  }
  exact::VisitActivation(activation.kind, visitor);
}

// A block of a tile, as [vector of columns][row].
struct Block {
  V v[2][2];
};

// Where a block lies. The rows are half the tile apart. The last of an odd number is paired with itself, which does no
// harm as long as a block is loaded whole before it is stored.
struct Place {
  int rows[2];
  int column;

  HWY_INLINE Block From(const float* tile) const {
    Block block;
    INR_UNROLL for (int i = 0; i < 4; ++i) block.v[i / 2][i % 2] =
        Load(tile + rows[i % 2] * kTile + column + i / 2 * kLanes);
    return block;
  }

  HWY_INLINE Block From(const AffineTile& affine) const {
    if (affine.tile != nullptr) return From(affine.tile);
    Block z;
    INR_UNROLL for (int i = 0; i < 4; ++i) z.v[i / 2][i % 2] =
        hn::Set(kFloats, affine.bias == nullptr ? 0 : affine.bias[rows[i % 2]]);
    if (affine.inputs == 0) {
      const Block x = From(affine.source);
      INR_UNROLL for (int i = 0; i < 4; ++i) z.v[i / 2][i % 2] +=
          hn::Set(kFloats, affine.weight[rows[i % 2]]) * x.v[i / 2][i % 2];
    }
    INR_UNROLL for (int input = 0; input < kMostThinInputs; ++input) {
      if (input >= affine.inputs) break;
      INR_UNROLL for (int i = 0; i < 4; ++i) {
        z.v[i / 2][i % 2] += hn::Set(kFloats, affine.weight[rows[i % 2] * affine.inputs + input]) *
                             Load(affine.source + input * kTile + column + i / 2 * kLanes);
      }
    }
    return z;
  }

  HWY_INLINE void To(const Block& block, float* tile) const {
    INR_UNROLL for (int i = 0; i < 4; ++i)
        Store(block.v[i / 2][i % 2], tile + rows[i % 2] * kTile + column + i / 2 * kLanes);
  }

  // Either tile may be null.
  HWY_INLINE void ToPairs(const Block& block, float* rows_paired, float* columns_paired, int stride) const {
    if constexpr (HWY_NATIVE_DOT_BF16) {
      INR_UNROLL for (int i = 0; i < 2 && rows_paired != nullptr; ++i)
          Store(PackPair(block.v[i][0], block.v[i][1]), rows_paired + rows[0] * kTile + column + i * kLanes);
      INR_UNROLL for (int i = 0; i < 2 && columns_paired != nullptr; ++i)
          Store(PackPair(block.v[0][i], block.v[1][i]), columns_paired + rows[i] * stride + column / 2);
    }
  }
};

HWY_INLINE Place PlaceOfRow(int row, int rows) {
  const int partner = row + (rows + 1) / 2;
  return {{row, partner < rows ? partner : row}, 0};
}

HWY_INLINE Block operator+(Block a, const Block& b) {
  INR_UNROLL for (int i = 0; i < 4; ++i) a.v[i / 2][i % 2] += b.v[i / 2][i % 2];
  return a;
}

HWY_INLINE Block operator*(Block a, const Block& b) {
  INR_UNROLL for (int i = 0; i < 4; ++i) a.v[i / 2][i % 2] *= b.v[i / 2][i % 2];
  return a;
}

template <typename Formula>
HWY_INLINE Block ValueOf(const Activation& activation, const Block& z) {
  Block y;
  INR_UNROLL for (int i = 0; i < 4; i += Formula::kArity)
      Formula::Value(activation, &z.v[i / 2][i % 2], &y.v[i / 2][i % 2]);
  return y;
}

template <typename Formula>
HWY_NOINLINE void ActivateAs(const ActivateArgs args) {
  for (int row = 0; 2 * row < args.rows; ++row) {
    for (Place place = PlaceOfRow(row, args.rows); place.column < args.columns; place.column += 2 * kLanes) {
      Block z = place.From(args.affine);
      if (args.addend != nullptr) {
        z = z + place.From(args.addend);
        if (args.affine.tile != nullptr) place.To(z, args.affine.tile);
      }
      Block y = ValueOf<Formula>(args.activation, z);
      if (args.gate != nullptr) y = y * place.From(args.gate);
      if (args.values != nullptr) place.To(y, args.values);
      place.ToPairs(y, args.rows_paired, args.columns_paired, kTile);
    }
  }
}

template <typename Formula>
HWY_NOINLINE void DescendAs(const DescendArgs args) {
  for (int row = 0; 2 * row < args.rows; ++row) {
    Place place = PlaceOfRow(row, args.rows);
    V sums[2] = {Splat(0), Splat(0)};
    for (; place.column < args.columns; place.column += 2 * kLanes) {
      const auto give = [&](const DescendArgs::Operand& operand, const Block& gradient) HWY_ATTR {
        place.To(operand.accumulate ? gradient + place.From(operand.gradient) : gradient, operand.gradient);
      };
      Block g = place.From(args.gradient);
      if (args.to_gate.gradient != nullptr)
        give(args.to_gate, g * ValueOf<Formula>(args.activation, place.From(args.affine)));
      if (args.gate != nullptr) g = g * place.From(args.gate);
      // The compiler drops whichever of these the pullback does not read.
      const Block z = place.From(args.affine);
      const Block y = ValueOf<Formula>(args.activation, z);
      INR_UNROLL for (int i = 0; i < 4; i += Formula::kArity)
          Formula::Pullback(args.activation, &z.v[i / 2][i % 2], &y.v[i / 2][i % 2], &g.v[i / 2][i % 2]);

      if (args.to_addend.gradient != nullptr) give(args.to_addend, g);
      if (args.result != nullptr) place.To(g, args.result);
      place.ToPairs(g, args.rows_paired, args.columns_paired, kTile / 2);
      INR_UNROLL for (int i = 0; i < 2; ++i) sums[i] += g.v[0][i] + g.v[1][i];
    }
    if (args.bias_sums == nullptr) continue;
    args.bias_sums[row] += hn::ReduceSum(kFloats, sums[0]);
    if (place.rows[1] != row) args.bias_sums[place.rows[1]] += hn::ReduceSum(kFloats, sums[1]);
  }
}

void Activate(const ActivateArgs& args) {
  VisitFormula(args.activation, args.coarse, [&]<typename Formula>(Formula) HWY_ATTR { ActivateAs<Formula>(args); });
}

void Descend(const DescendArgs& args) {
  VisitFormula(args.activation, args.coarse, [&]<typename Formula>(Formula) HWY_ATTR { DescendAs<Formula>(args); });
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(Activate);
HWY_EXPORT(Descend);

void Activate(const ActivateArgs& args) { HWY_DYNAMIC_DISPATCH(Activate)(args); }

void Descend(const DescendArgs& args) { HWY_DYNAMIC_DISPATCH(Descend)(args); }

}  // namespace inr::kernels
#endif
