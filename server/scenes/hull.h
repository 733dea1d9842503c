// The box round an object's visual hull (Laurentini 1994).
#pragma once

#include <optional>
#include <span>

#include "server/base/compute_pool.h"
#include "server/scenes/sight.h"
#include "server/scenes/training_views.h"

namespace inr {

struct Box {
  kernels::Vec3d lower;
  kernels::Vec3d upper;

  kernels::Vec3d centre() const { return (lower + upper) * 0.5; }
};

struct Hull {
  Box box;
  // The share of the object's pixels whose rays pass the box by.
  double missed;
};

// Searches within `region.unit` of `region.origin` along each axis. Unset if the silhouettes share nothing there.
std::optional<Hull> FindHull(std::span<const TrainingView> views, const Backdrop& backdrop, const SightFrame& region,
                             Compute compute);

}  // namespace inr
