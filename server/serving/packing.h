// Parameters as a model file stores them: grids pruned and quantised. docs/model-file.md gives the format.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/options.pb.h"

#include "server/tensors/parameters.h"

namespace inr {

// The most numbers that Pack can return. Needs only the parameters' shapes.
int64_t MaxPackedCount(const Parameters& parameters, const v1::TrainingOptions& options);

// The result is on the host. OUT_OF_RANGE if a value is not finite.
absl::StatusOr<NamedTensors> Pack(const Parameters& parameters, const v1::TrainingOptions& options);

// Gives the stored `parameters` values of their own from `packed`, which may come from anyone. Leaves the others alone.
absl::Status Unpack(NamedTensors packed, Parameters& parameters);

}  // namespace inr
