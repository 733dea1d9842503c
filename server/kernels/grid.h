// The layout of a pyramid of feature grids. It is part of the model file's format: see docs/model-file.md.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace inr::kernels {

inline constexpr int kMaxGridDimensions = 4;
inline constexpr int kMaxGridFeatures = 4;

enum class Interpolation : uint8_t { kLinear, kBSpline, kOMoms };

// The vertices per axis that a point reads.
constexpr int Taps(Interpolation interpolation) { return interpolation == Interpolation::kLinear ? 2 : 4; }

// One grid. Vertex i of n sits at (i + 1/2) / n, and the outermost vertices repeat beyond the edge.
//
// The table is `entries` x `features`. A row of vertices along x is contiguous in it, so that one load fetches all of a
// row's taps. A row's key is the sum of its other indices times `key_steps`, modulo 2^32. In a dense grid the row
// starts at its key; in a hashed one, where the key hashes to, so that rows overlap.
struct GridLevel {
  std::array<int32_t, kMaxGridDimensions> resolution;
  std::array<uint32_t, kMaxGridDimensions> key_steps;
  int32_t row_length;  // resolution[0], or the taps if that is more.
  int64_t entries;
  int features;
  bool hashed;

  const float* table = nullptr;
  float* gradient = nullptr;

  // How many places a hashed row can start at.
  constexpr uint32_t row_starts() const { return static_cast<uint32_t>(entries - row_length + 1); }
};

struct Grid {
  int dimensions;
  Interpolation interpolation;
  std::vector<GridLevel> levels;

  // The levels' features are concatenated.
  int outputs() const {
    int sum = 0;
    for (const GridLevel& level : levels) sum += level.features;
    return sum;
  }
};

}  // namespace inr::kernels
