// The cells of the field's cube that may hold something (Mueller et al. 2022), and the operations that keep track.
#pragma once

#include <atomic>
#include <cstdint>

#include "server/kernels/rays/ray.h"

namespace inr::kernels {

// A brick is 4 x 4 x 4 cells, with a bit for each, x first. So are the bricks ordered.
struct Occupancy {
  static constexpr int kSide = 4;
  static constexpr int kCells = 64;
  static constexpr int kMostClearance = 8;

  int32_t bricks;  // Along each axis.
  const uint64_t* cells;
  // Per brick: how many bricks away, along any axis, the nearest occupied one is.
  const uint8_t* clearance;

  struct Cell {
    Vector<int> at;
    int32_t brick;
    int bit;
  };
  INR_SCALAR int resolution() const { return kSide * bricks; }
  INR_SCALAR Cell CellAt(Vec3 position) const {
    const auto side = static_cast<float>(resolution());
    const auto index = [&](float x) { return static_cast<int>(Within(x * side, 0.0F, side - 1)); };
    const Vector<int> at = {index(position.x), index(position.y), index(position.z)};
    return {at, ((at.z >> 2) * bricks + (at.y >> 2)) * bricks + (at.x >> 2),
            (at.z & 3) << 4 | (at.y & 3) << 2 | (at.x & 3)};
  }
  INR_SCALAR bool holds(const Cell& cell) const { return (cells[cell.brick] >> cell.bit & 1) != 0; }
};

// One of the three passes that find the clearances.
struct MeasureClearance {
  int32_t bricks;
  int32_t stride;  // Between neighbours along this pass's axis.
  const uint64_t* cells;
  const uint8_t* from;  // Null in the first pass.
  uint8_t* to;

  INR_SCALAR void operator()(int32_t brick) const {
    const int at = brick / stride % bricks;
    int least = Occupancy::kMostClearance;
    const auto meet = [&](int distance, int32_t other) {
      least = Least(least, Most(distance, from != nullptr ? from[other] : cells[other] != 0 ? 0 : least));
    };
    for (int distance = 0; distance < least; ++distance) {
      if (at >= distance) meet(distance, brick - distance * stride);
      if (at + distance < bricks) meet(distance, brick + distance * stride);
    }
    to[brick] = static_cast<uint8_t>(least);
  }
};

// Notes the cells in which a training ray has met something. They need no probe.
struct MarkCells {
  static constexpr float kLeastWeight = 0.03F;
  Occupancy occupancy;
  Ragged kept;
  const Vec3* positions;
  uint8_t* met;  // Per cell.

  INR_SCALAR void operator()(int32_t i) const {
    if (i >= kept.count() || !(kept.samples[i].weight > kLeastWeight)) return;
    const Occupancy::Cell cell = occupancy.CellAt(positions[i]);
    uint8_t& mark = met[int64_t{cell.brick} * Occupancy::kCells + cell.bit];
#ifdef __CUDACC__
    mark = 1;
#else
    std::atomic_ref(mark).store(1, std::memory_order_relaxed);
#endif
  }
};

// Picks the cells that are probed in this update: an occupied one every `period`, and an empty one less often.
struct ChooseCells {
  static constexpr uint32_t kRarer = 4;
  const uint64_t* cells;
  const uint64_t* possible;
  uint8_t* met;  // Cleared.
  uint32_t update;
  uint32_t period;
  uint64_t* chosen;
  int32_t* counts;

  INR_SCALAR void operator()(int32_t brick) const {
    uint64_t bits = 0;
    int32_t count = 0;
    const uint32_t turn = (scalar::Scramble(brick) >> 1) + update;
    const bool all_due = turn % (kRarer * period) == 0;
    const uint64_t due = possible[brick] & (all_due ? ~uint64_t{0} : turn % period == 0 ? cells[brick] : 0);
    for (int bit = 0; bit < Occupancy::kCells && due != 0; ++bit) {
      uint8_t& mark = met[int64_t{brick} * Occupancy::kCells + bit];
      const uint64_t picked = mark == 0 ? due >> bit & 1 : 0;
      bits |= picked << bit;
      count += static_cast<int32_t>(picked);
      mark = 0;
    }
    chosen[brick] = bits;
    counts[brick] = count;
  }
};

// A random position in each chosen cell.
struct PlaceProbes {
  int32_t bricks;
  const uint64_t* chosen;
  const int32_t* first;
  uint32_t key;
  Vec3* positions;

  INR_SCALAR void operator()(int32_t brick) const {
    const Vector<int> corner =
        Vector<int>{brick % bricks, brick / bricks % bricks, brick / bricks / bricks} * Occupancy::kSide;
    for (int32_t bit = 0, i = first[brick]; i < first[brick + 1]; ++bit) {
      if ((chosen[brick] >> bit & 1) == 0) continue;
      const uint32_t own = scalar::Scramble(key + i) | 1;
      const Vec3 cell = (corner + Vector<int>{bit & 3, bit >> 2 & 3, bit >> 4}).As<float>();
      positions[i++] = (cell + Vec3{Random(own, 0), Random(own, 1), Random(own, 2)}) *
                       (1 / static_cast<float>(Occupancy::kSide * bricks));
    }
  }
};

// Each chosen cell's record fades, and is raised to what its probe found. It is occupied if that is above `threshold`.
struct RecordProbes {
  const uint64_t* chosen;
  const int32_t* first;
  const float* raw;  // Per probe.
  DensityRule density;
  float fading;
  float threshold;
  float* records;  // Per cell.
  uint64_t* cells;
  int32_t* occupied;  // Per brick: how many of its cells are.

  INR_SCALAR void operator()(int32_t brick) const {
    uint64_t bits = cells[brick];
    for (int32_t bit = 0, i = first[brick]; i < first[brick + 1]; ++bit) {
      if ((chosen[brick] >> bit & 1) == 0) continue;
      float& record = records[int64_t{brick} * Occupancy::kCells + bit];
      float slope = 0;
      record = Most(density(raw[i++], slope), record * fading);
      bits = (bits & ~(uint64_t{1} << bit)) | uint64_t{record > threshold} << bit;
    }
    cells[brick] = bits;
    int32_t count = 0;
    for (; bits != 0; bits &= bits - 1) ++count;
    occupied[brick] = count;
  }
};

}  // namespace inr::kernels
