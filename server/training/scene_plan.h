// What a plan checks and chooses for posed photographs alone.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "inr/v1/model.pb.h"

namespace inr {

// Checks the bounds and that the pictures fit in memory, and sets the default hold-out.
absl::Status PlanViews(const v1::Domain& domain, v1::FitOptions& options);

// Refuses a step that would take too long, or too much memory.
absl::Status CheckSceneStep(const v1::FitOptions& options, int64_t network_parameters);

// Refuses to score on a view that `start` has trained on, or to give its weights another meaning.
absl::Status CheckContinuedScene(const v1::FitOptions& options, const v1::Domain& domain, const v1::Model& start);

// What the listed defaults are for: views of 400 x 400 of an object that nearly fills them.
v1::Domain UsualScene();

}  // namespace inr
