// The operations that cut rays into intervals, and those into samples.
#pragma once

#include <cstdint>

#include "server/kernels/rays/occupancy.h"

namespace inr::kernels {

// Distances along each ray: pairs of a start and an end, or edges that neighbouring intervals share.
struct Intervals {
  float* distances;
  int32_t most;  // Per ray.
  bool paired = false;
  // If `live` is set, that many rays share room for `pairs`.
  int64_t pairs = 0;
  const int32_t* live = nullptr;

  INR_SCALAR int32_t quota() const {
    return live == nullptr ? most : static_cast<int32_t>(Least<int64_t>(most, pairs / *live));
  }
  INR_SCALAR float* Of(int32_t ray) const { return distances + int64_t{paired ? 2 * quota() : most + 1} * ray; }
};

struct StartRays {
  const Ray* rays;
  float least_weight;
  RayState* states;
  int32_t* kept;  // Per ray.

  INR_SCALAR void operator()(int32_t r) const {
    const Ray& ray = rays[r];
    states[r] = {.next = -1, .light = ray.near < ray.far ? 1.0F : 0.0F, .faint = Random(ray.key, 5) * least_weight};
    kept[r] = 0;
  }
};

// Each ray's next intervals in occupied cells. They are equally long in the cube, and do not depend on the quota.
struct March {
  Space space;
  Occupancy occupancy;
  float step;
  const Annealing* annealing;  // Or null.
  const Ray* rays;
  RayState* states;
  Intervals intervals;
  int32_t* counts;

  INR_SCALAR void operator()(int32_t r) const {
    counts[r] = 0;
    if (!(states[r].light > 0 && (space.closed || states[r].next < rays[r].far))) return;
    const Ray ray = rays[r];
    const float length = annealing == nullptr ? step : step * annealing->step_gain;
    float distance = states[r].next;
    Warped here = space.Warp(ray.At(Most(distance, ray.near)), ray.direction);
    float stride = Least(length / space.Speed(here.velocity),
                         space.StraightAhead(ray.At(Most(distance, ray.near)), ray.direction));
    if (distance < 0) distance = ray.near + Random(ray.key, 6) * stride;
    Vec3 slowness = Slowness(here.velocity);

    float* to = intervals.Of(r);
    const int32_t quota = intervals.quota();
    int32_t count = 0;
    const float far = space.closed ? 0.99F * ray.far : ray.far;
    while (distance < far && count < quota) {
      const Vec3 local = ray.At(distance);
      here = space.Warp(local, ray.direction);
      const bool curved = space.kind != Space::Kind::kBounded;
      const float straight = space.StraightAhead(local, ray.direction);
      if (curved) stride = Least(length / space.Speed(here.velocity), straight);
      const Occupancy::Cell cell = occupancy.CellAt(here.position);
      float advance = stride;
      if (occupancy.holds(cell)) {
        // Towards infinity a stride outgrows the distance.
        to[2 * count] = distance - 0.5F * Least(stride, distance);
        to[2 * count++ + 1] = Least(distance + 0.5F * stride, far);
      } else {
        if (curved) slowness = Slowness(here.velocity);
        const float empty = Least(EmptyAhead(cell, here, slowness), straight);
        advance *= static_cast<float>(static_cast<int>(Within(empty / stride, 0.0F, 1e6F)) + 1);
      }
      distance += Most(advance, distance * 2e-7F);
    }
    states[r].next = distance;
    states[r].unfinished = count == quota && (space.closed || distance < far);
    if (space.closed && count < quota) {
      to[2 * count] = far;
      to[2 * count++ + 1] = ray.far;
    }
    counts[r] = count;
  }

  // The distance in which a cell is crossed along each axis.
  INR_SCALAR Vec3 Slowness(Vec3 velocity) const {
    const auto of = [&](float v) {
      return 1 / (Most(std::fabs(v), 1e-20F) * static_cast<float>(occupancy.resolution()));
    };
    return {of(velocity.x), of(velocity.y), of(velocity.z)};
  }

  // The distance to the far side of the empty cell, or of the empty bricks around it.
  INR_SCALAR float EmptyAhead(const Occupancy::Cell& cell, const Warped& here, Vec3 slowness) const {
    const int clearance = occupancy.clearance[cell.brick];
    const int within = clearance == 0 ? 0 : Occupancy::kSide - 1;
    const int beyond = Most(clearance - 1, 0) * Occupancy::kSide;
    const auto along = [&](int at, float position, float velocity, float slow) {
      const int face = velocity >= 0 ? (at | within) + 1 + beyond : (at & ~within) - beyond;
      return std::fabs(static_cast<float>(face) - position * static_cast<float>(occupancy.resolution())) * slow;
    };
    return Least(Least(along(cell.at.x, here.position.x, here.velocity.x, slowness.x),
                       along(cell.at.y, here.position.y, here.velocity.y, slowness.y)),
                 along(cell.at.z, here.position.z, here.velocity.z, slowness.z));
  }
};

// Cuts each ray into `count` intervals: evenly, or where the samples of an earlier round have weight (NeRF).
struct CutRays {
  const Ray* rays;
  int32_t count;
  Ragged earlier;  // Without samples in the first round.
  // Whether the earlier round's edges stay. They are part of `count`. Otherwise its weights are widened (mip-NeRF).
  bool keeps_edges;
  float padding;  // Added to each earlier weight.
  const Annealing* annealing;
  float* edges;  // Per ray, `count` + 1 distances.
  int32_t* counts;

  INR_SCALAR void operator()(int32_t r) const {
    const Ray ray = rays[r];
    counts[r] = ray.near < ray.far ? count : 0;
    if (counts[r] == 0) return;
    float* to = edges + int64_t{count + 1} * r;
    if (earlier.samples != nullptr)
      return Resample(ray, earlier.samples + earlier.begin(r), earlier.end(r) - earlier.begin(r), to);
    for (int32_t k = 0; k <= count; ++k) {
      const float shift = k == 0 || k == count ? 0 : Random(ray.key, 8 + k) - 0.5F;
      to[k] = ray.DistanceAt((static_cast<float>(k) + shift) / static_cast<float>(count));
    }
  }

  INR_SCALAR void Resample(const Ray& ray, const Sample* old, int32_t size, float* to) const {
    const float power = annealing == nullptr ? 1 : annealing->sharpness;
    const auto mass = [&](int32_t i) {
      const float own = old[i].weight;
      const float widened =
          0.5F * (Most(old[Most(i - 1, 0)].weight, own) + Most(old[Least(i + 1, size - 1)].weight, own));
      const float weight = Within(keeps_edges ? own : widened, 0.0F, 1.0F);
      return (power == 1 ? weight : std::pow(weight, power)) + padding;
    };
    float total = 0;
    for (int32_t i = 0; i < size; ++i) total += mass(i);

    const int32_t drawn = keeps_edges ? count - size : count + 1;
    const auto quantile = [&](int32_t k) {
      return (static_cast<float>(k) + Random(ray.key, (count << 12) + k)) * (total / static_cast<float>(drawn));
    };
    int32_t k = 0;
    float wanted = quantile(0);
    float before = 0;
    for (int32_t i = 0; i < size; ++i) {
      if (keeps_edges) *to++ = old[i].start;
      const float own = mass(i);
      while (k < drawn && (wanted < before + own || i + 1 == size)) {
        const float from = ray.ShareAt(old[i].start);
        const float share = from + (wanted - before) / own * (ray.ShareAt(old[i].end) - from);
        *to++ = Within(ray.DistanceAt(share), old[i].start, old[i].end);
        wanted = quantile(++k);
      }
      before += own;
    }
    if (keeps_edges) *to = old[size - 1].end;
  }
};

// Turns each ray's intervals into samples, and their positions in the cube.
struct PlaceSamples {
  Space space;
  const Ray* rays;
  Intervals intervals;
  Ragged batch;
  RayState* states;
  Vec3* positions;

  INR_SCALAR void operator()(int32_t r) const {
    if (!batch.holds(r)) states[r].lost = true;
    if (batch.begin(r) == batch.end(r)) return;
    const Ray ray = rays[r];
    const float* from = intervals.Of(r);
    for (int32_t i = batch.begin(r), end = batch.end(r); i < end; ++i, from += intervals.paired ? 2 : 1) {
      const Vec3 a = space.Warp(ray.At(from[0]), ray.direction).position;
      const Vec3 b = space.Warp(ray.At(from[1]), ray.direction).position;
      const bool opaque = space.closed && (intervals.paired ? from[1] >= ray.far : i + 1 == end);
      batch.samples[i] = {.ray = r,
                          .start = from[0],
                          .end = from[1],
                          .length = opaque ? -1 : space.Speed(b - a),
                          .ordinal = i - batch.begin(r)};
      positions[i] = (a + b) * 0.5F;
    }
  }
};

}  // namespace inr::kernels
