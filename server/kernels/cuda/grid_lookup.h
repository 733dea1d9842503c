// One thread's reading of a grid, and its adding to the grid's gradient.
#pragma once

#include <cstdint>

#include "server/kernels/grid.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels::INR_GPU {

inline constexpr int kMaxLevels = 24;

struct GridArgs {
  int dimensions;
  Interpolation interpolation;
  int level_count = 0;  // 0 if there is no grid.
  GridLevel levels[kMaxLevels];
};

// Calls `visit` with the entry and the weight of each vertex around `position`, along the axes up to kAxis.
template <int kTaps, int kAxis, typename Visit>
INR_DEVICE void ForEachVertex(const GridArgs& grid, const GridLevel& level, const float* position, uint32_t key,
                              float weight, const Visit& visit) {
  const int resolution = level.resolution[kAxis];
  float weights[kTaps];
  const int first =
      static_cast<int>(scalar::LocateTaps<kTaps>(grid.interpolation, position[kAxis], resolution, weights));
  const auto index = [&](int tap) {
    return first + tap < 0 ? 0 : first + tap < resolution ? first + tap : resolution - 1;
  };
  if constexpr (kAxis == 0) {
    const auto start =
        level.hashed ? static_cast<uint32_t>(uint64_t{scalar::Scramble(key)} * level.row_starts() >> 32) : key;
    INR_UNROLL for (int tap = 0; tap < kTaps; ++tap) visit(start + index(tap), weight * weights[tap]);
  } else {
    INR_NO_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      ForEachVertex<kTaps, kAxis - 1>(grid, level, position, key + index(tap) * level.key_steps[kAxis],
                                      weight * weights[0], visit);
      // Shifting keeps the weights in registers, which an index that varies would not.
      INR_UNROLL for (int i = 1; i < kTaps; ++i) weights[i - 1] = weights[i];
    }
  }
}

template <int kTaps, int kDimensions = kMaxGridDimensions, typename Visit>
INR_DEVICE void ForEachVertexOfTaps(const GridArgs& grid, const GridLevel& level, const float* position,
                                    const Visit& visit) {
  if (grid.dimensions == kDimensions) {
    ForEachVertex<kTaps, kDimensions - 1>(grid, level, position, 0, 1, visit);
  } else if constexpr (kDimensions > 1) {
    ForEachVertexOfTaps<kTaps, kDimensions - 1>(grid, level, position, visit);
  }
}

// A vertex's features, aligned so that they move in one instruction where they can.
template <int kCount>
struct alignas(kCount == 3 ? 4 : 4 * kCount) Features {
  static constexpr int kSize = kCount;
  float v[kCount];
};

// For each level, calls `body` with the level, its zeroed Features, their place among all, and a function that takes
// ForEachVertex's `visit`.
template <typename Body>
INR_DEVICE void ForEachLevel(const GridArgs& grid, const float* coordinates, const Body& body) {
  float position[kMaxGridDimensions];
  INR_UNROLL for (int axis = 0; axis < kMaxGridDimensions; ++axis) position[axis] =
      axis < grid.dimensions ? coordinates[axis] : 0;
  int first = 0;
  for (int index = 0; index < grid.level_count; first += grid.levels[index++].features) {
    const GridLevel& level = grid.levels[index];
    const auto for_each_vertex = [&](const auto& visit) {
      if (Taps(grid.interpolation) == 2) return ForEachVertexOfTaps<2>(grid, level, position, visit);
      ForEachVertexOfTaps<4>(grid, level, position, visit);
    };
    if (level.features == 1) body(level, Features<1>{}, first, for_each_vertex);
    if (level.features == 2) body(level, Features<2>{}, first, for_each_vertex);
    if (level.features == 3) body(level, Features<3>{}, first, for_each_vertex);
    if (level.features == 4) body(level, Features<4>{}, first, for_each_vertex);
  }
}

INR_DEVICE void Gather(const GridArgs& grid, const float* coordinates, float* features) {
  ForEachLevel(grid, coordinates, [&](const GridLevel& level, auto sum, int first, const auto& for_each_vertex) {
    using Vertex = decltype(sum);
    for_each_vertex([&](uint32_t entry, float weight) {
      const Vertex vertex = reinterpret_cast<const Vertex*>(level.table)[entry];
      INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) sum.v[f] += weight * vertex.v[f];
    });
    INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) features[first + f] = sum.v[f];
  });
}

INR_DEVICE void Scatter(const GridArgs& grid, const float* coordinates, const float* features_gradient) {
  ForEachLevel(grid, coordinates, [&](const GridLevel& level, auto gradient, int first, const auto& for_each_vertex) {
    using Vertex = decltype(gradient);
    if (level.gradient == nullptr) return;
    INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) gradient.v[f] = features_gradient[first + f];
    for_each_vertex([&](uint32_t entry, float weight) {
      Vertex term;
      INR_UNROLL for (int f = 0; f < Vertex::kSize; ++f) term.v[f] = weight * gradient.v[f];
      AtomicAdd<Vertex::kSize>(level.gradient + size_t{entry} * Vertex::kSize, term.v);
    });
  });
}

}  // namespace inr::kernels::INR_GPU
