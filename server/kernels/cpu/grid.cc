// Grid lookups without gather instructions. Indices and weights are found for a vector of points at a time. Then each
// point blends its rows of vertices with plain loads, and a transpose brings the points back into lanes.
#include <bit>
#include <type_traits>

#include "server/kernels/cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/grid.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "server/kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inr::kernels::HWY_NAMESPACE {
namespace {

constexpr int Rows(int taps, int dimensions) { return dimensions == 1 ? 1 : taps * Rows(taps, dimensions - 1); }

// The rows of kTaps vertices that each point of a tile reads.
template <int kTaps>
struct Footprints {
  struct Row {
    HWY_ALIGN uint32_t offset[kTile];  // In floats, from the start of the table.
    HWY_ALIGN float weight[kTile];
  };
  HWY_ALIGN float tap_weight[kTaps][kTile];
  Row rows[Rows(kTaps, kMaxGridDimensions)];
};

// Moves a window of taps that crosses an edge inside the row, giving the outermost vertex the weight of those beyond.
template <int kTaps>
HWY_INLINE V FoldAtEdges(const GridLevel& level, V first, V (&weights)[kTaps]) {
  const V last_vertex = Splat(level.resolution[0] - 1);
  if (hn::AllTrue(kFloats, hn::And(first >= Splat(0), first + Splat(kTaps - 1) <= last_vertex))) return first;
  const V moved = Clamp(first, 0, level.row_length - kTaps);
  V folded[kTaps];
  INR_UNROLL for (int to = 0; to < kTaps; ++to) folded[to] = Splat(0);
  INR_UNROLL for (int from = 0; from < kTaps; ++from) {
    const V tap = hn::Clamp(first + Splat(from), Splat(0), last_vertex) - moved;
    INR_UNROLL for (int to = 0; to < kTaps; ++to) folded[to] += hn::IfThenElseZero(tap == Splat(to), weights[from]);
  }
  INR_UNROLL for (int to = 0; to < kTaps; ++to) weights[to] = folded[to];
  return moved;
}

template <int kTaps, int kDimensions>
void Locate(Interpolation interpolation, const GridLevel level, const float* HWY_RESTRICT coordinates, int count,
            int slope_axis, Footprints<kTaps>& HWY_RESTRICT footprints) {
  constexpr int kRows = Rows(kTaps, kDimensions);
  for (int point = 0; point < count; point += kLanes) {
    V weights[kTaps];
    const auto locate = [&](int axis) HWY_ATTR {
      const V coordinate = Load(coordinates + axis * kTile + point);
      const V first = LocateTaps<kTaps>(interpolation, coordinate, level.resolution[axis], weights);
      if (HWY_UNLIKELY(axis == slope_axis))
        DifferentiateTaps<kTaps>(interpolation, coordinate, level.resolution[axis], weights);
      return first;
    };
    const V first = locate(0);
    const U column = hn::BitCast(kUints, hn::ConvertInRangeTo(kInts, FoldAtEdges(level, first, weights)));
    INR_UNROLL for (int tap = 0; tap < kTaps; ++tap) Store(weights[tap], footprints.tap_weight[tap] + point);

    U key[kRows];
    V row_weight[kRows];
    key[0] = hn::Zero(kUints);
    row_weight[0] = Splat(1);
    INR_UNROLL for (int axis = 1, rows = 1; axis < kDimensions; ++axis, rows *= kTaps) {
      const int resolution = level.resolution[axis];
      const auto start = hn::ConvertInRangeTo(kInts, locate(axis));
      INR_UNROLL for (int tap = kTaps - 1; tap >= 0; --tap) {
        const auto index = hn::Clamp(start + hn::Set(kInts, tap), hn::Zero(kInts), hn::Set(kInts, resolution - 1));
        const U step = MulLow(hn::BitCast(kUints, index), level.key_steps[axis]);
        for (int row = 0; row < rows; ++row) {
          key[tap * rows + row] = key[row] + step;
          row_weight[tap * rows + row] = row_weight[row] * weights[tap];
        }
      }
    }
    _Pragma("GCC unroll 4") for (int row = 0; row < kRows; ++row) {
      const U start = level.hashed ? hn::MulHigh(Scramble(key[row]), hn::Set(kUints, level.row_starts())) : key[row];
      hn::Store(MulLow(start + column, level.features), kUints, footprints.rows[row].offset + point);
      Store(row_weight[row], footprints.rows[row].weight + point);
    }
  }
}

// Covers kWidth floats with the widest vectors that fit, calling `body` with each one's tag and offset.
template <int kWidth, int kOffset = 0, typename Body>
HWY_INLINE void ForEachSpan(const Body& body) {
  constexpr int kSpan = HWY_MIN(kLanes, static_cast<int>(std::bit_floor(unsigned{kWidth - kOffset})));
  body(hn::FixedTag<float, kSpan>(), kOffset);
  if constexpr (kOffset + kSpan < kWidth) ForEachSpan<kWidth, kOffset + kSpan>(body);
}

// kRows is `rows` if that is known when compiling, and otherwise 0.
template <int kTaps, int kFeatures, int kRows>
struct Lookup {
  static constexpr int kWidth = kTaps * kFeatures;
  static constexpr int kRecord = std::bit_ceil(unsigned{kWidth});

  static void Gather(const Footprints<kTaps>& footprints, int rows, const float* HWY_RESTRICT table, int count,
                     float* HWY_RESTRICT features) {
    if (kRows != 0) rows = kRows;
    HWY_ALIGN float records[kTile * kRecord];
    const int padded = (count + kLanes - 1) / kLanes * kLanes;
    // AVX-512 reads a row of any width with one masked load. Masked stores would stall, so Scatter does without.
    constexpr bool kMasked = kLanes == 16 && kRecord != kWidth;
    _Pragma("GCC unroll 2") for (int point = 0; point < padded; ++point) {
      ForEachSpan<kMasked ? kRecord : kWidth>([&](auto span, int at) HWY_ATTR {
        auto sum = hn::Zero(span);
        _Pragma("GCC unroll 4") for (int row = 0; row < rows; ++row) {
          const auto& read = footprints.rows[row];
          const float* from = table + read.offset[point] + at;
          sum = hn::MulAdd(hn::Set(span, read.weight[point]),
                           kMasked ? hn::LoadN(span, from, kWidth) : hn::LoadU(span, from), sum);
        }
        hn::Store(sum, span, records + point * kRecord + at);
      });
    }
    for (int point = 0; point < padded; point += kLanes) {
      V fields[kRecord];
      INR_UNROLL for (int i = 0; i < kRecord; ++i) fields[i] = Load(records + point * kRecord + i * kLanes);
      Deinterleave(fields);
      INR_UNROLL for (int feature = 0; feature < kFeatures; ++feature) {
        V sum = Splat(0);
        INR_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          sum = hn::MulAdd(Load(footprints.tap_weight[tap] + point), fields[tap * kFeatures + feature], sum);
        }
        Store(sum, features + feature * kTile + point);
      }
    }
  }

  static void Scatter(const Footprints<kTaps>& footprints, int rows, const float* HWY_RESTRICT gradient, int count,
                      uint32_t first_offset, uint32_t owned, float* HWY_RESTRICT table) {
    if (kRows != 0) rows = kRows;
    HWY_ALIGN float records[kTile * kRecord];
    for (int point = 0; point < count; point += kLanes) {
      V fields[kRecord];
      INR_UNROLL for (int i = 0; i < kRecord; ++i) {
        fields[i] = i < kWidth ? Load(footprints.tap_weight[i / kFeatures] + point) *
                                     Load(gradient + i % kFeatures * kTile + point)
                               : Splat(0);
      }
      Interleave(fields);
      INR_UNROLL for (int i = 0; i < kRecord; ++i) Store(fields[i], records + point * kRecord + i * kLanes);
    }
    // Neighbouring points write overlapping vectors, and a load stalls on a recent store that it partly overlaps.
    // So points far apart take turns.
    constexpr int kStride = 16;
    for (int phase = 0; phase < kStride; ++phase) {
      for (int point = phase; point < count; point += kStride) {
        _Pragma("GCC unroll 4") for (int row = 0; row < rows; ++row) {
          const auto& write = footprints.rows[row];
          const uint32_t offset = write.offset[point];
          if (HWY_UNLIKELY(offset - first_offset >= owned)) continue;
          ForEachSpan<kWidth>([&](auto span, int at) HWY_ATTR {
            float* to = table + offset + at;
            const auto record = hn::Load(span, records + point * kRecord + at);
            hn::StoreU(hn::MulAdd(hn::Set(span, write.weight[point]), record, hn::LoadU(span, to)), span, to);
          });
        }
      }
    }
  }
};

// Calls `body` with `value`, which is from 1 to kMax, as a compile-time constant.
template <int kMax, typename Body>
HWY_INLINE void WithConstant(int value, const Body& body) {
  if constexpr (kMax > 1) {
    if (value < kMax) return WithConstant<kMax - 1>(value, body);
  }
  body(std::integral_constant<int, kMax>());
}

// Locates the points, and calls `body` with the Lookup for this level, the footprints and their number of rows.
template <typename Body>
HWY_INLINE void WithLookup(const Grid& grid, const GridLevel& level, const float* coordinates, int count,
                           int slope_axis, const Body& body) {
  WithConstant<2>(Taps(grid.interpolation) / 2, [&](auto pairs) HWY_ATTR {
    constexpr int kTaps = 2 * decltype(pairs)::value;
    Footprints<kTaps> footprints;
    WithConstant<kMaxGridDimensions>(grid.dimensions, [&](auto dimensions) HWY_ATTR {
      Locate<kTaps, decltype(dimensions)::value>(grid.interpolation, level, coordinates, count, slope_axis, footprints);
    });
    WithConstant<kMaxGridFeatures>(level.features, [&](auto features) HWY_ATTR {
      constexpr int kFeatures = decltype(features)::value;
      if (grid.dimensions == 2) return body(Lookup<kTaps, kFeatures, kTaps>(), footprints, kTaps);
      body(Lookup<kTaps, kFeatures, 0>(), footprints, Rows(kTaps, grid.dimensions));
    });
  });
}

void GatherLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, int slope_axis,
                 float* features) {
  WithLookup(grid, level, coordinates, count, slope_axis, [&](auto lookup, const auto& footprints, int rows) HWY_ATTR {
    decltype(lookup)::Gather(footprints, rows, level.table, count, features);
  });
}

void ScatterLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, const float* gradient,
                  int64_t first_entry, int64_t end_entry) {
  WithLookup(grid, level, coordinates, count, kNoAxis, [&](auto lookup, const auto& footprints, int rows) HWY_ATTR {
    decltype(lookup)::Scatter(footprints, rows, gradient, count, first_entry * level.features,
                              (end_entry - first_entry) * level.features, level.gradient);
  });
}

}  // namespace
}  // namespace inr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inr::kernels {

HWY_EXPORT(GatherLevel);
HWY_EXPORT(ScatterLevel);

void GatherLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, int slope_axis,
                 float* features) {
  HWY_DYNAMIC_DISPATCH(GatherLevel)(grid, level, coordinates, count, slope_axis, features);
}

void ScatterLevel(const Grid& grid, const GridLevel& level, const float* coordinates, int count, const float* gradient,
                  int64_t first_entry, int64_t end_entry) {
  HWY_DYNAMIC_DISPATCH(ScatterLevel)(grid, level, coordinates, count, gradient, first_entry, end_entry);
}

}  // namespace inr::kernels
#endif
