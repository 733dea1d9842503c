// Works out where a scene lies. Only the views that are not held out are read.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/options.pb.h"
#include "inr/v1/scene.pb.h"

#include "server/base/compute_pool.h"
#include "server/base/signal.h"

namespace inr {

// From a scene's cameras, its pictures' alpha or plain background, and its points or depth ranges. The options'
// `space`, `bounds` and `bounds_scale` apply where they are set. INVALID_ARGUMENT if the cameras see nothing in common.
absl::StatusOr<v1::SceneLayout> EstimateLayout(const Signal& scene, const v1::FitOptions& options, Compute compute);

// Of a layout that may come from anyone.
absl::Status CheckLayout(const v1::SceneLayout& layout);

// The cells of a lattice over the field's unit cube that may hold something: cameras see them, and no picture shows
// through them. There is a word per brick, as kernels::Occupancy has them. `bricks` is their number along each axis.
std::vector<uint64_t> PossibleCells(const Signal& scene, const v1::SceneLayout& layout, int bricks, Compute compute);

}  // namespace inr
