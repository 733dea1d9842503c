// What a radiance field answers. Free of LibTorch headers, and no call throws.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "inr/v1/scene.pb.h"

namespace inr {

// Where a render goes, with a row per ray. An output that is empty is not wanted. v1::RenderViewsRequest defines them.
struct ViewBuffers {
  std::span<float> colour;   // N x 3.
  std::span<float> depth;    // N.
  std::span<float> opacity;  // N.
  std::span<float> normals;  // N x 3.
};

// Everything is in the caller's frame and units. Immutable and thread-safe. Work runs at query priority, in memory that
// does not grow with the request. An answer does not depend on what else is asked with it.
class SceneModel {
 public:
  using Colour = std::array<float, 3>;
  static constexpr int kValuesPerRay = 8;
  static constexpr int kValuesPerPoint = 4;

  virtual ~SceneModel() = default;

  // Renders `rows` rows from `first_row` on. `camera` has been through CheckedCamera. Unset `background`: the scene's.
  virtual absl::Status RenderView(const v1::Camera& camera, int64_t first_row, int64_t rows,
                                  std::optional<Colour> background, const ViewBuffers& buffers) const = 0;

  // These two answer as v1::QueryRequest says. INVALID_ARGUMENT names a number that is not finite, or a direction of 0.
  // From N x 6 to N x kValuesPerRay.
  virtual absl::Status TraceRays(std::span<const float> rays, std::span<float> values) const = 0;
  // From N x `columns`, which is 3 or 6, to N x kValuesPerPoint.
  virtual absl::Status QueryPoints(std::span<const float> points, int columns, std::span<float> values) const = 0;

  // From N x 3 finite positions to their densities alone, which is much faster.
  virtual absl::Status Densities(std::span<const float> points, std::span<float> densities) const = 0;
  // The density that a mesh is drawn at by default.
  virtual double surface_density() const = 0;
};

}  // namespace inr
