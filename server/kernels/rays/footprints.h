// What a field reads of a sample besides its position: its ray's direction, and its piece of the pixel's cone.
#pragma once

#include <cstdint>

#include "server/kernels/grid.h"
#include "server/kernels/rays/ray.h"

namespace inr::kernels {

// Of each ray, or of each sample's if there are `samples`.
struct EncodeDirections {
  bool harmonics;
  int32_t bands;
  const Ray* rays;
  const Sample* samples;
  const int32_t* live;  // Or null.
  float* encoded;

  constexpr int32_t features() const { return harmonics ? bands * bands : 3 + 6 * bands; }

  INR_SCALAR void operator()(int32_t i) const {
    if (live != nullptr && i >= *live) return;
    const Vec3 view = rays[samples == nullptr ? i : samples[i].ray].view;
    float* to = encoded + int64_t{features()} * i;
    const auto [x, y, z] = view;
    if (!harmonics) {
      for (int axis = 0; axis < 3; ++axis) *to++ = view[axis];
      for (int wave = 0; wave < 3 * bands; ++wave) {
        const float angle = view[wave % 3] * static_cast<float>(1 << wave / 3);
        *to++ = scalar::Sin(angle);
        *to++ = scalar::Cos(angle);
      }
      return;
    }
    if (bands < 1) return;
    to[0] = 0.282095F;
    if (bands < 2) return;
    to[1] = -0.488603F * y;
    to[2] = 0.488603F * z;
    to[3] = -0.488603F * x;
    if (bands < 3) return;
    to[4] = 1.092548F * x * y;
    to[5] = -1.092548F * y * z;
    to[6] = 0.315392F * (3 * z * z - 1);
    to[7] = -1.092548F * x * z;
    to[8] = 0.546274F * (x * x - y * y);
    if (bands < 4) return;
    to[9] = 0.590044F * y * (y * y - 3 * x * x);
    to[10] = 2.890611F * x * y * z;
    to[11] = 0.457046F * y * (1 - 5 * z * z);
    to[12] = 0.373176F * z * (5 * z * z - 3);
    to[13] = 0.457046F * x * (1 - 5 * z * z);
    to[14] = 1.445306F * z * (x * x - y * y);
    to[15] = 0.590044F * x * (3 * y * y - x * x);
  }
};

// Two local directions that are perpendicular unit vectors across the ray in the caller's frame.
struct Across {
  INR_SCALAR Across(const Space& space, Vec3 view) {
    const Vec3 unit = Normalized(Cross(view, std::fabs(view.x) < 0.7F ? Vec3{1, 0, 0} : Vec3{0, 1, 0}));
    first = space.to_local * unit;
    second = space.to_local * Cross(view, unit);
  }
  Vec3 first;
  Vec3 second;
};

// The mean and the variances in the cube of each sample's conical frustum (Barron et al. 2021, equations 7 and 8).
struct FitGaussians {
  Space space;
  const Ray* rays;
  const Sample* samples;
  const int32_t* live;  // Or null.
  Vec3* means;
  Vec3* variances;

  INR_SCALAR void operator()(int32_t i) const {
    if (live != nullptr && i >= *live) return;
    const Ray& ray = rays[samples[i].ray];
    const float m = samples[i].middle(), h = 0.5F * (samples[i].end - samples[i].start);
    const float q = h * h / Most(3 * m * m + h * h, 1e-30F);
    const float along = h * h / 3 - 4.0F / 15 * q * q * (12 * m * m - h * h);
    const float radial = ray.radius * ray.radius * (m * m / 4 + h * h * (5.0F / 12 - 4.0F / 15 * q));
    const Vec3 local = ray.At(m + 2 * m * q);
    const Across across(space, ray.view);
    const Warped mean = space.Warp(local, ray.direction);
    const Vec3 a = space.Warp(local, across.first).velocity, b = space.Warp(local, across.second).velocity;
    means[i] = mean.position;
    variances[i] = mean.velocity * mean.velocity * along + (a * a + b * b) * radial;
  }
};

inline constexpr int kHexagon = 6;

// Six points per sample that have its frustum's mean and variances (Barron et al. 2023, section 2).
struct PlaceHexagons {
  Space space;
  const Ray* rays;
  const Sample* samples;
  const int32_t* live;
  int32_t capacity;
  // Each is kHexagon x `capacity`.
  Vec3* positions;
  float* deviations;

  INR_SCALAR void operator()(int32_t i) const {
    if (live != nullptr && i >= *live) return;
    const Sample& sample = samples[i];
    const Ray& ray = rays[sample.ray];
    const float m = sample.middle(), h = 0.5F * (sample.end - sample.start);
    // The paper's expression, over m^2.
    const float q = m > 0 ? h / m : 0;
    const float root = std::sqrt((q * q - 1) * (q * q - 1) + 4);
    const uint32_t key = scalar::Scramble(ray.key + sample.ordinal) | 1;
    const bool reversed = ray.key != 0 && Random(key, 0) < 0.5F;
    const float turn = ray.key != 0 ? Random(key, 1) * 6.2831853F : 0;
    const Across across(space, ray.view);
    const float sine = scalar::Sin(turn), cosine = scalar::Cos(turn);
    const Vec3 first = across.first * cosine + across.second * sine,
               second = across.second * cosine - across.first * sine;
    // Of 0, 2, 4, 3, 5 and 1 sixths of a turn.
    constexpr float kCosines[kHexagon] = {1, -0.5F, -0.5F, -1, 0.5F, 0.5F};
    constexpr float kSines[kHexagon] = {0, 0.8660254F, -0.8660254F, 0, -0.8660254F, 0.8660254F};
    const float shrinking = space.Speed(space.Warp(ray.At(m), first).velocity);
    for (int j = 0; j < kHexagon; ++j) {
      const float place = (0.4F * static_cast<float>(j) - 1) * (reversed ? -1.0F : 1.0F);
      const float distance = sample.start + h * ((1 + q) * (1 + q) + 2 + 1.1338934F * place * root) / (q * q + 3);
      const float radius = ray.radius * distance * 0.70710678F;
      const int64_t at = int64_t{capacity} * j + i;
      positions[at] =
          space.Warp(ray.At(distance) + (first * kCosines[j] + second * kSines[j]) * radius, first).position;
      deviations[at] = 0.5F * radius * shrinking;
    }
  }
};

// The mean of a grid's features over each hexagon, with a level turned down where a point is wider than its cells.
// After them comes a number per level that says how far. Backwards, it writes the gradient of the points' features.
struct AverageHexagons {
  static constexpr int kMostLevels = 24;
  bool backwards;
  const int32_t* live;
  int32_t capacity;
  int32_t levels;
  int32_t features;  // Of all levels.
  int32_t level_features[kMostLevels];
  float resolutions[kMostLevels];
  const float* deviations;
  float* of_points;   // kHexagon x `capacity` x `features`.
  float* of_samples;  // `capacity` x (`features` + `levels`).

  INR_SCALAR void operator()(int32_t i) const {
    if (live != nullptr && i >= *live) return;
    float* mean = of_samples + int64_t{features + levels} * i;
    for (int32_t level = 0, first = 0; level < levels; first += level_features[level++]) {
      float sums[kMaxGridFeatures] = {};
      float kept = 0;
      for (int j = 0; j < kHexagon; ++j) {
        const int64_t at = int64_t{capacity} * j + i;
        // Close to erf(1 / (sqrt(8) width)).
        const float width = deviations[at] * resolutions[level];
        const float share = (width < 0.1F ? 1 : std::sqrt(1 - std::exp(-0.15915494F / (width * width)))) / kHexagon;
        kept += share;
        float* point = of_points + features * at + first;
        for (int f = 0; f < kMaxGridFeatures && f < level_features[level]; ++f)
          backwards ? point[f] = share * mean[first + f] : sums[f] += share * point[f];
      }
      if (backwards) continue;
      for (int f = 0; f < kMaxGridFeatures && f < level_features[level]; ++f) mean[first + f] = sums[f];
      mean[features + level] = 0.2F * (kept - 1);
    }
  }
};

}  // namespace inr::kernels
