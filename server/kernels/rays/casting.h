// The operations that make rays.
#pragma once

#include <cstdint>

#include "server/kernels/rays/camera.h"
#include "server/kernels/rays/ray.h"

namespace inr::kernels {

INR_SCALAR Ray RayFrom(const Space& space, Vec3d origin, Vec3 view, float radius, uint32_t key) {
  Ray ray = {space.Local(origin), space.to_local * view, view, space.near, 1e30F, radius, 1e6F, key};
  space.Clip(ray.origin, ray.direction, ray.near, ray.far);
  if (space.kind == Space::Kind::kUnbounded) ray.knee = Most(Length(ray.origin), 1.0F);
  if (space.kind == Space::Kind::kForwardFacing) ray.knee = Most(1 - ray.near, 0.0F);
  return ray;
}

// Through the middle of a square of `side` pixels. Its cone has the square's variance.
INR_SCALAR Ray RayThrough(const Space& space, const Camera& camera, int x, int y, int side, uint32_t key) {
  const float half = 0.5F * static_cast<float>(side);
  const Vec3 own = camera.Through(static_cast<float>(x) + half, static_cast<float>(y) + half);
  const float radius = 1.1547F * half / std::sqrt(camera.fx * camera.fy) * (camera.fisheye ? 1 : own.z);
  return RayFrom(space, camera.position, camera.to_world * own, radius, key);
}

// A ray per pixel, in row order.
struct CastPixels {
  Space space;
  Camera camera;
  int64_t first_pixel;
  Ray* rays;

  INR_SCALAR void operator()(int32_t i) const {
    const int64_t pixel = first_pixel + i;
    rays[i] =
        RayThrough(space, camera, static_cast<int>(pixel % camera.width), static_cast<int>(pixel / camera.width), 1, 0);
  }
};

// A ray per origin and direction of the caller's.
struct CastGiven {
  Space space;
  const Vec3* given;
  const float* nears;
  float radius;
  Ray* rays;

  INR_SCALAR void operator()(int32_t i) const {
    Space own = space;
    own.near = nears[i];
    const Vec3 view = Normalized(given[2 * i + 1].As<double>()).As<float>();
    rays[i] = RayFrom(own, given[2 * i].As<double>(), view, radius, 0);
  }
};

struct Photograph {
  Camera camera;
  int64_t stored_at;  // Its first pixel among all the scene's.
  int64_t drawn_to;   // The pixels of it and of the photographs before it in its list.
};

struct Target {
  Vec3 colour;  // Over the background.
  Vec3 background;
  float weight;  // In the loss. With 0 the ray is left out.
  float share;   // How many pixels it stands for.
};

// One step's rays. The photographs' pixels are cut into as many runs as there are rays, and each run gives one.
struct DrawRays {
  Space space;
  const Photograph* photographs;
  int32_t photograph_count;
  const void* pixels;  // As Signal::kPixels.
  bool sixteen_bits;
  const uint8_t* mask;  // Or null.
  const int32_t* live;  // How many rays are wanted. The others miss the scene.
  uint64_t seed;
  const int64_t* step;  // Null draws the same rays each time, and samples them as a render does.
  // Whether some rays are of squares of 2, 4 or 8 pixels, which teach a field how it looks from afar.
  bool multiscale;
  bool random_background;
  Vec3 background;
  // Whether most rays through plain parts of a picture are left out, and the others weigh more.
  bool favours_edges;
  Ray* rays;
  Target* targets;

  INR_SCALAR void operator()(int32_t i) const {
    if (i >= *live) return Skip(i);
    const uint32_t of_seed =
        scalar::Scramble(scalar::Scramble(static_cast<uint32_t>(seed)) + static_cast<uint32_t>(seed >> 32));
    const uint32_t of_step = scalar::Scramble(of_seed + (step == nullptr ? 0 : static_cast<uint32_t>(*step))) | 1;
    const uint32_t key = scalar::Scramble(of_step + 0x632be5abU * static_cast<uint32_t>(i)) | 1;

    // The runs turn from step to step, since it is the last rays that are lost when room is short.
    const double place = (i + scalar::Scramble(key) * 0x1p-32) / *live + Random(of_step, 0);
    const int64_t total = photographs[photograph_count - 1].drawn_to;
    const int64_t drawn = static_cast<int64_t>(place * static_cast<double>(total)) % total;
    int32_t low = 0;
    for (int32_t high = photograph_count - 1; low < high;) {
      const int32_t middle = (low + high) / 2;
      photographs[middle].drawn_to > drawn ? high = middle : low = middle + 1;
    }
    const Photograph& photograph = photographs[low];
    const Camera& camera = photograph.camera;
    const auto pixel = static_cast<int32_t>(drawn - photograph.drawn_to + int64_t{camera.width} * camera.height);
    const int octaves = multiscale ? Most(0, static_cast<int>(Random(key, 1) * 6) - 2) : 0;
    const int side = Least(1 << octaves, Least(camera.width, camera.height));
    const int x = Within(pixel % camera.width - side / 2, 0, camera.width - side);
    const int y = Within(pixel / camera.width - side / 2, 0, camera.height - side);

    const float chance = favours_edges ? ChanceAt(photograph, x, y) : 1;
    if (Random(key, 7) >= chance) return Skip(i);
    const Vec3 behind = random_background ? Vec3{Random(key, 2), Random(key, 3), Random(key, 4)} : background;
    Vec3 sum = {};
    for (int j = 0; j < side * side; ++j) {
      const int64_t at = photograph.stored_at + int64_t{y + j / side} * camera.width + x + j % side;
      if (mask != nullptr && mask[at] == 0) return Skip(i);
      const float alpha = Channel(at, 3);
      sum = sum + Vec3{Channel(at, 0), Channel(at, 1), Channel(at, 2)} * alpha + behind * (1 - alpha);
    }
    targets[i] = {sum * (1.0F / static_cast<float>(side * side)), behind, 1 / std::sqrt(chance * std::sqrt(chance)),
                  1 / chance};
    rays[i] = RayThrough(space, camera, x, y, side, step == nullptr ? 0 : key);
  }

  // From a quarter where the picture is plain, to 1 where it steps by a tenth of its range.
  INR_SCALAR float ChanceAt(const Photograph& photograph, int x, int y) const {
    const Camera& camera = photograph.camera;
    const int64_t here = photograph.stored_at + int64_t{y} * camera.width + x;
    const auto level = [&](int64_t at) {
      return (Channel(at, 0) + Channel(at, 1) + Channel(at, 2) + 1) * Channel(at, 3);
    };
    const auto rise = [&](bool exists, int64_t at) {
      return exists && (mask == nullptr || mask[at] != 0) ? std::fabs(level(at) - level(here)) : 0;
    };
    return Least(0.25F + 3 * (rise(x + 1 < camera.width, here + 1) + rise(y + 1 < camera.height, here + camera.width)),
                 1.0F);
  }

  INR_SCALAR float Channel(int64_t pixel, int channel) const {
    return sixteen_bits ? static_cast<float>(static_cast<const uint16_t*>(pixels)[4 * pixel + channel]) * (1.0F / 65535)
                        : static_cast<float>(static_cast<const uint8_t*>(pixels)[4 * pixel + channel]) * (1.0F / 255);
  }

  INR_SCALAR void Skip(int32_t i) const {
    rays[i] = {};
    targets[i] = {};
  }
};

// The position in the cube of each of the caller's points, and what turns a density there into the caller's units. That
// is 0 outside the scene.
struct LocatePoints {
  Space space;
  const Vec3* given;
  bool with_views;  // Whether a direction follows each point.
  Vec3 usual_view;
  Vec3* positions;
  Vec3* views;
  float* gains;

  INR_SCALAR void operator()(int32_t i) const {
    const Vec3d world = given[with_views ? 2 * i : i].As<double>();
    const Vec3 local = space.Local(world);
    views[i] = with_views ? Normalized(given[2 * i + 1].As<double>()).As<float>() : usual_view;
    const Warped warped = space.Warp(local, space.to_local * views[i]);
    bool inside = space.kind != Space::Kind::kForwardFacing || local.z > 0;
    for (int axis = 0; axis < 3; ++axis) inside = inside && warped.position[axis] >= 0 && warped.position[axis] <= 1;
    positions[i] = inside ? warped.position : Vec3{0.5F, 0.5F, 0.5F};
    gains[i] = inside ? static_cast<float>(space.Speed(warped.velocity) / space.unit) : 0;
  }
};

// A ray and a sample around each position in the cube, for a field that wants more than positions.
struct SurroundPoints {
  Space space;
  const Vec3* positions;
  const Vec3* views;  // Or null.
  Vec3 usual_view;
  float radius;  // Of a sample.
  Ray* rays;
  Sample* samples;

  INR_SCALAR void operator()(int32_t i) const {
    const Vec3 view = views == nullptr ? usual_view : views[i];
    const Vec3 direction = space.to_local * view;
    rays[i] = {
        .origin = space.Unwarp(positions[i]) - direction, .direction = direction, .view = view, .radius = radius};
    samples[i] = {.ray = i, .start = 1 - radius, .end = 1 + radius};
  }
};

}  // namespace inr::kernels
