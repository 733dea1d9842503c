#pragma once

#include <memory>

#include "absl/status/statusor.h"

#include "server/serving/model.h"
#include "server/serving/model_file.h"
#include "server/tensors/backend.h"

namespace inr {

// Builds the model that `file` describes, with copies of its tensors. The caller has entered the device.
absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const ModelFile& file, const Backend& backend);

}  // namespace inr
