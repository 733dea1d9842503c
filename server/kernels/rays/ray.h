// Rays and their samples. Each operation on them is a struct of pointers, called with the index of a ray, a sample or a
// brick. One call writes nothing that another reads.
#pragma once

#include <cstdint>

#include "server/kernels/math/scalar.h"
#include "server/kernels/rays/space.h"

namespace inr::kernels {

// From 0 up to 1, and another for each `salt`. The key 0 always gives 1/2.
INR_SCALAR float Random(uint32_t key, uint32_t salt) {
  return key == 0 ? 0.5F : static_cast<float>(scalar::Scramble(key + salt * 0x9e3779b9U) >> 8) * 0x1p-24F;
}

// In a Space's local frame and unit.
struct Ray {
  Vec3 origin;
  Vec3 direction;
  Vec3 view;   // The same direction as a unit vector of the caller's frame.
  float near;  // It misses the scene unless this is below `far`.
  float far;
  float radius;  // Of its pixel's cone, per unit of distance.
  float knee;    // Shares of the ray are even in 1 / (distance + knee).
  uint32_t key;  // Of its random numbers.

  INR_SCALAR Vec3 At(float distance) const { return origin + direction * distance; }
  INR_SCALAR float ShareAt(float distance) const {
    return (distance - near) / (far - near) * ((far + knee) / (distance + knee));
  }
  INR_SCALAR float DistanceAt(float share) const {
    return near + share * (far - near) * ((near + knee) / (near + knee + (1 - share) * (far - near)));
  }
};

// How far a ray has come.
struct RayState {
  float next;       // The distance of its next sample, or negative before the first.
  float light;      // The share that is left. With 0 the ray has ended.
  float opacity;    // The sum of the kept samples' weights.
  float faint;      // The weight of the faint samples since one of them was kept.
  bool lost;        // Some samples had no room, so that the ray must not be trained on.
  bool unfinished;  // Its last round of marching stopped short of its end.
};

// An interval of a ray.
struct Sample {
  int32_t ray;
  float start;
  float end;
  float length;     // In the field's cube, or negative if it is opaque.
  int32_t ordinal;  // Among its ray's samples of the same round.
  // The rest is known once the density is.
  float weight;
  float light;   // That passes it.
  float slope;   // Of its optical depth, by the field's raw density.
  float stands;  // The weight that it stands for, or 0 if it is not kept.
  int32_t rank;  // Among its ray's kept samples.

  INR_SCALAR float middle() const { return 0.5F * (start + end); }
};

// The samples of some rays, each ray's together and in order. A ray may have none.
struct Ragged {
  const int32_t* first;  // Per ray and one more: where its samples begin, or would if there were room.
  int32_t rays;
  int32_t capacity;
  Sample* samples;

  INR_SCALAR int32_t begin(int32_t ray) const { return Least(first[ray], capacity); }
  INR_SCALAR int32_t end(int32_t ray) const { return Least(first[ray + 1], capacity); }
  INR_SCALAR int32_t count() const { return begin(rays); }
  INR_SCALAR bool holds(int32_t ray) const { return first[ray + 1] <= capacity || first[ray + 1] == first[ray]; }
};

// What changes as a fit goes on.
struct Annealing {
  float step_gain = 1;  // Multiplies the step through an occupancy grid.
  float sharpness = 1;  // The power of an earlier round's weights.
  float clearing = 0;   // The weight of the loss on what is close to a camera.
};

// From a field's first output to density per length of its cube.
struct DensityRule {
  enum class Kind : uint8_t { kExponential, kSoftplus, kRelu };
  static constexpr float kLargestExponent = 15;
  Kind kind;
  float scale;

  INR_SCALAR float operator()(float raw, float& slope) const {
    if (kind == Kind::kRelu) {
      // A field starts near 0, where it would have no slope to learn by.
      slope = raw > -0.5F ? scale : 0;
      return slope * (raw + 0.5F);
    }
    // A NaN passes, so that a diverged fit shows in its loss.
    const float power = std::exp(Least(kLargestExponent, kind == Kind::kSoftplus ? raw - 1 : raw));
    if (kind == Kind::kExponential) return slope = scale * power;
    slope = scale * power / (1 + power);
    return scale * (raw - 1 > kLargestExponent ? raw - 1 : std::log1p(power));
  }
};

// A sigmoid that overshoots a little, so that black and white can be reached (mip-NeRF).
inline constexpr float kColourMargin = 0.001F;
INR_SCALAR float ColourOf(float raw) { return (1 + 2 * kColourMargin) / (1 + std::exp(-raw)) - kColourMargin; }
INR_SCALAR float SlopeAtColour(float colour) {
  return (colour + kColourMargin) * (1 + kColourMargin - colour) / (1 + 2 * kColourMargin);
}
INR_SCALAR Vec3 ColourOf(Vec3 raw) { return {ColourOf(raw.x), ColourOf(raw.y), ColourOf(raw.z)}; }

}  // namespace inr::kernels
