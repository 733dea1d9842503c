// The operations that turn samples into colours (Mildenhall et al. 2020, equation 3).
#pragma once

#include <cstdint>

#include "server/kernels/rays/occupancy.h"

namespace inr::kernels {

// Weighs each ray's samples, and picks those that are worth a colour. A ray ends once less than `least_weight` of its
// light is left, and its last sample takes the rest. Of the samples fainter than that, one is kept whenever their
// weights add up to it, and stands for them all. So the opacity is off by less than `least_weight`, and unbiased.
struct Absorb {
  Ragged batch;
  const float* geometry;  // Per sample, `features` numbers of which the first is the raw density.
  int32_t features;
  DensityRule density;
  float least_weight;
  RayState* states;
  int32_t* kept;  // Per ray. Added to.

  INR_SCALAR void operator()(int32_t r) const {
    if (batch.begin(r) == batch.end(r)) return;
    RayState state = states[r];
    int32_t rank = kept[r];
    for (int32_t i = batch.begin(r), end = batch.end(r); i < end && state.light != 0; ++i) {
      Sample& sample = batch.samples[i];
      float slope = 0;
      const float depth = sample.length < 0 ? 100 : density(geometry[int64_t{features} * i], slope) * sample.length;
      const float weight =
          state.light * (depth < 0.02F ? depth * (1 - depth * (0.5F - depth / 6)) : 1 - std::exp(-depth));
      state.light -= weight;
      float stands = weight;
      if (weight < least_weight) {
        state.faint += weight;
        stands = state.faint >= least_weight ? least_weight : 0;
        state.faint -= stands;
        slope *= stands > 0 ? stands / weight : 1;
      }
      sample.weight = weight;
      sample.light = state.light;
      sample.slope = slope * sample.length;
      if (state.light < least_weight) {
        stands = Most(1 - state.opacity, 1e-9F);
        state.light = 0;
      }
      state.opacity += stands;
      sample.stands = stands;
      if (stands != 0) sample.rank = rank++;
    }
    states[r] = state;
    kept[r] = rank;
  }
};

// Moves each kept sample to its place among its ray's, with what the colour network reads: its geometry, and then the
// encoding of its ray's direction.
struct CollectSamples {
  Ragged from;
  const Vec3* from_positions;
  const float* geometry;
  int32_t features;
  const float* directions;
  int32_t direction_features;
  Ragged to;
  Vec3* positions;
  float* shading;

  INR_SCALAR void operator()(int32_t i) const {
    if (i >= from.count() || from.samples[i].stands == 0) return;
    const Sample sample = from.samples[i];
    const int32_t at = to.first[sample.ray] + sample.rank;
    if (at >= to.capacity) return;
    to.samples[at] = sample;
    positions[at] = from_positions[i];
    float* row = shading + int64_t{features + direction_features} * at;
    CopyRow(geometry + int64_t{features} * i, features, row);
    CopyRow(directions + int64_t{direction_features} * sample.ray, direction_features, row + features);
  }

  // Four at a time, where every row allows it.
  INR_SCALAR void CopyRow(const float* source, int32_t count, float* destination) const {
    struct alignas(16) Four {
      float v[4];
    };
    if (((features | direction_features) & 3) == 0) {
      for (int32_t c = 0; c < count; c += 4)
        *reinterpret_cast<Four*>(destination + c) = *reinterpret_cast<const Four*>(source + c);
    } else {
      for (int32_t c = 0; c < count; ++c) destination[c] = source[c];
    }
  }
};

// The sums over a ray's kept samples, by their weights.
struct Exposure {
  Vec3 colour;
  float opacity;
  float share;  // Of the ray. A mean distance would be all background, in an unbounded scene.
  Vec3 normal;
};

struct Blend {
  Space space;
  const Ray* rays;
  Ragged kept;
  const Vec3* colours;  // Raw.
  const Vec3* slopes;   // Of the raw density in the cube, or null.
  Exposure* exposures;  // Added to.

  INR_SCALAR void operator()(int32_t r) const {
    if (kept.begin(r) == kept.end(r)) return;
    Exposure sum = exposures[r];
    for (int32_t i = kept.begin(r), end = kept.end(r); i < end; ++i) {
      const Sample& sample = kept.samples[i];
      sum.colour = sum.colour + ColourOf(colours[i]) * sample.stands;
      sum.opacity += sample.stands;
      sum.share += rays[r].ShareAt(sample.middle()) * sample.stands;
      if (slopes != nullptr) sum.normal = sum.normal - Uphill(rays[r].At(sample.middle()), slopes[i]) * sample.stands;
    }
    exposures[r] = sum;
  }

  // In the caller's frame.
  INR_SCALAR Vec3 Uphill(Vec3 local, Vec3 slope) const {
    const auto along = [&](Vec3 axis) { return Dot(slope, space.Warp(local, space.to_local * axis).velocity); };
    return Normalized(Vec3{along({1, 0, 0}), along({0, 1, 0}), along({0, 0, 1})});
  }
};

// Writes the answers that are not null.
struct Develop {
  const Ray* rays;
  const Exposure* exposures;
  Vec3 background;
  float unit;
  Vec3 axis;  // That depth is measured along, or zero for the ray itself.
  Vec3* colours;
  float* depths;
  float* opacities;
  Vec3* normals;

  INR_SCALAR void operator()(int32_t r) const {
    const Exposure sum = exposures[r];
    const Vec3 colour = sum.colour + background * (1 - sum.opacity);
    const auto share = [](float x) { return Within(x, 0.0F, 1.0F); };
    if (colours != nullptr) colours[r] = {share(colour.x), share(colour.y), share(colour.z)};
    if (opacities != nullptr) opacities[r] = share(sum.opacity);
    if (normals != nullptr) normals[r] = Normalized(sum.normal);
    if (depths == nullptr) return;
    const float projection = Dot(axis, axis) > 0 ? Dot(axis, rays[r].view) : 1;
    depths[r] = sum.opacity > 0 ? rays[r].DistanceAt(Least(sum.share / sum.opacity, 1.0F)) * unit * projection : 0;
  }
};

// A point's colour and density as a caller gets them.
struct DescribePoints {
  Occupancy occupancy;  // Without cells if the field has none. A field means nothing in an empty cell.
  DensityRule density;
  const Vec3* positions;
  const float* gains;
  const float* geometry;
  int32_t features;
  const Vec3* colours;  // Or null, and then only the density is written.
  float* values;

  INR_SCALAR void operator()(int32_t i) const {
    const bool empty = occupancy.cells != nullptr && !occupancy.holds(occupancy.CellAt(positions[i]));
    float slope = 0;
    const float value = empty ? 0 : gains[i] * density(geometry[int64_t{features} * i], slope);
    if (colours == nullptr) {
      values[i] = value;
      return;
    }
    for (int c = 0; c < 3; ++c) values[4 * i + c] = Within(ColourOf(colours[i][c]), 0.0F, 1.0F);
    values[4 * i + 3] = value;
  }
};

}  // namespace inr::kernels
