#pragma once

#include <memory>

#include "absl/status/statusor.h"

#include "server/serving/model.h"
#include "server/serving/model_file.h"

namespace inr {

// Builds the model that `file` describes, with copies of its tensors. Its work runs at the priority of `compute`.
absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const ModelFile& file, Compute compute);

}  // namespace inr
