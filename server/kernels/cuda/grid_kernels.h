// The reading of a grid, and the adding to its gradient. They are kernels of their own so that many threads wait for
// memory at once, and so that a large grid is taken a level at a time, which the L2 cache can hold.
#pragma once

#include <algorithm>
#include <cstdint>

#include "server/kernels/cuda/chain_points.h"
#include "server/kernels/grid.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

inline constexpr int kMaxLevels = 24;
inline constexpr int kGridThreads = 128;

struct GridPlan {
  Interpolation interpolation;
  int level_count = 0;
  GridLevel levels[kMaxLevels];
  int first_features[kMaxLevels];
  // Whether the levels are taken one after another. Otherwise they are mixed, which spreads the atomic additions.
  bool level_by_level;
};

// The vertices around a point. A row of them lies along x.
template <int kDimensions, int kTaps>
class Cell {
 public:
  static constexpr int kRows = 1 << (kTaps / 2 * (kDimensions - 1));

  struct Row {
    uint32_t start;
    float weight;
  };

  INR_DEVICE Cell(Interpolation interpolation, const GridLevel& level, const float* position) : level_(level) {
    INR_UNROLL for (int axis = 0; axis < kDimensions; ++axis) {
      first_[axis] = static_cast<int>(
          scalar::LocateTaps<kTaps>(interpolation, position[axis], level.resolution[axis], weights_[axis]));
    }
  }

  INR_DEVICE uint32_t Index(int axis, int tap) const {
    return std::min(std::max(first_[axis] + tap, 0), level_.resolution[axis] - 1);
  }

  // Choosing keeps the weights in registers, which an index that varies would not.
  INR_DEVICE float Weight(int axis, int tap) const {
    float weight = weights_[axis][0];
    INR_UNROLL for (int i = 1; i < kTaps; ++i) weight = tap == i ? weights_[axis][i] : weight;
    return weight;
  }

  INR_DEVICE Row RowAt(uint32_t row) const {
    uint32_t key = 0;
    float weight = 1;
    INR_UNROLL for (int axis = 1; axis < kDimensions; ++axis, row /= kTaps) {
      key += Index(axis, row % kTaps) * level_.key_steps[axis];
      weight *= Weight(axis, row % kTaps);
    }
    return {level_.hashed ? static_cast<uint32_t>(uint64_t{scalar::Scramble(key)} * level_.row_starts() >> 32) : key,
            weight};
  }

 private:
  const GridLevel& level_;
  int first_[kDimensions];
  float weights_[kDimensions][kTaps];
};

// Cuts each level's live points into chunks, and calls `body` for this block's share of them, with the level's index,
// its Floats, and the chunk's first point and end.
template <int kChunkPoints, typename Body>
INR_DEVICE void ForEachChunk(const GridPlan& grid, const Pass& pass, const Body& body) {
  const int points = pass.LivePoints();
  const uint32_t chunks = (points + kChunkPoints - 1) / kChunkPoints;
  const uint32_t inner_count = grid.level_by_level ? chunks : grid.level_count;
  for (uint32_t item = BlockIndex(); item < chunks * grid.level_count; item += BlockCount()) {
    const uint32_t outer = item / inner_count, inner = item % inner_count;
    const int index = static_cast<int>(grid.level_by_level ? outer : inner);
    const int first = static_cast<int>(grid.level_by_level ? inner : outer) * kChunkPoints;
    const int end = std::min(first + kChunkPoints, points);
    const int features = grid.levels[index].features;
    if (features == 1) body(index, Floats<1>{}, first, end);
    if (features == 2) body(index, Floats<2>{}, first, end);
    if (features == 3) body(index, Floats<3>{}, first, end);
    if (features == 4) body(index, Floats<4>{}, first, end);
  }
}

// A thread per point and level.
template <int kDimensions, int kTaps>
struct GatherKernel {
  using Cell = INR_GPU::Cell<kDimensions, kTaps>;
  static constexpr int kMaxThreads = kGridThreads;
  static constexpr int kMinBlocks = 8;
  static constexpr int kChunkPoints = kMaxThreads;
  // How many rows' loads are in flight together.
  static constexpr int kRowsAtOnce = std::min(Cell::kRows, 8 / kTaps);
  GridPlan grid;
  Pass pass;
  const float* positions;
  Matrix<float> features;

  INR_DEVICE void operator()() const {
    ForEachChunk<kChunkPoints>(grid, pass, [&](int index, auto zeros, int first, int end) {
      using Vertex = decltype(zeros);
      for (int point = first + ThreadInBlock(); point < end; point += kMaxThreads) {
        const auto sum = Interpolate<Vertex>(grid.levels[index], positions + point * kDimensions);
        INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) features.at(point, grid.first_features[index] + f) =
            sum.v[f];
      }
    });
  }

  template <typename Vertex>
  INR_DEVICE Vertex Interpolate(const GridLevel& level, const float* position) const {
    const Cell cell(grid.interpolation, level, position);
    Vertex sum = {};
    INR_NO_UNROLL for (int first = 0; first < Cell::kRows; first += kRowsAtOnce) {
      INR_UNROLL for (int i = 0; i < kRowsAtOnce; ++i) {
        const auto [start, weight] = cell.RowAt(first + i);
        INR_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          const Vertex vertex = reinterpret_cast<const Vertex*>(level.table)[start + cell.Index(0, tap)];
          INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) sum.v[f] += weight * cell.Weight(0, tap) * vertex.v[f];
        }
      }
    }
    return sum;
  }
};

// Atomic additions are paid for by the 32-byte sector, so neighbouring lanes take the neighbouring numbers of a row.
// And since points come in order, along a ray or a picture's row, a thread follows a run of them, and adds its sum only
// when they move on to another vertex.
template <int kDimensions, int kTaps>
struct ScatterKernel {
  using Cell = INR_GPU::Cell<kDimensions, kTaps>;
  static constexpr int kMaxThreads = kGridThreads;
  static constexpr int kMinBlocks = 8;
  static constexpr int kRunPoints = 8;
  static constexpr int kRowsPerThread = std::min(Cell::kRows, 4);
  static constexpr int kRowGroups = Cell::kRows / kRowsPerThread;
  static constexpr int kChunkRuns = std::max(1, kMaxThreads / (kTaps * kRowGroups));
  static constexpr int kChunkPoints = kChunkRuns * kRunPoints;
  GridPlan grid;
  Pass pass;
  const float* positions;
  Matrix<const float> gradient;

  INR_DEVICE void operator()() const {
    ForEachChunk<kChunkPoints>(grid, pass, [&](int index, auto zeros, int first, int end) {
      constexpr int kFeatures = decltype(zeros)::kSize;
      if (grid.levels[index].gradient == nullptr) return;
      // Three features have no instruction of their own, and so take a lane each.
      constexpr int kParts = kFeatures == 3 ? 3 : 1;
      constexpr uint32_t kItems = kChunkRuns * kRowGroups * kTaps * kParts;
      for (uint32_t item = ThreadInBlock(); item < kItems; item += kMaxThreads) {
        const uint32_t vertex = item / kParts, group = vertex / kTaps;
        const int begin = first + static_cast<int>(group / kRowGroups) * kRunPoints;
        Follow<kFeatures, kFeatures / kParts>(index, begin, std::min(begin + kRunPoints, end),
                                              group % kRowGroups * kRowsPerThread, vertex % kTaps, item % kParts);
      }
    });
  }

  // Adds kCount features from `feature` on, at one tap of a few rows.
  template <int kFeatures, int kCount>
  INR_DEVICE void Follow(int index, int begin, int end, uint32_t first_row, int tap, int feature) const {
    const GridLevel& level = grid.levels[index];
    uint32_t entries[kRowsPerThread] = {};
    Floats<kCount> sums[kRowsPerThread] = {};
    const auto flush = [&](int i) {
      if (!sums[i].IsZero()) AtomicAdd<kCount>(level.gradient + size_t{entries[i]} * kFeatures + feature, sums[i].v);
      sums[i] = {};
    };
    for (int point = begin; point < end; ++point) {
      Floats<kCount> term;
      INR_UNROLL for (int f = 0; f < kCount; ++f) term.v[f] =
          gradient.at(point, grid.first_features[index] + feature + f);
      const Cell cell(grid.interpolation, level, positions + point * kDimensions);
      INR_UNROLL for (int i = 0; i < kRowsPerThread; ++i) {
        const auto [start, weight] = cell.RowAt(first_row + i);
        const uint32_t entry = start + cell.Index(0, tap);
        if (entry != entries[i]) flush(i);
        entries[i] = entry;
        INR_UNROLL for (int f = 0; f < kCount; ++f) sums[i].v[f] += weight * cell.Weight(0, tap) * term.v[f];
      }
    }
    INR_UNROLL for (int i = 0; i < kRowsPerThread; ++i) flush(i);
  }
};

}  // namespace inr::kernels::INR_GPU
