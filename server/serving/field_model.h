#pragma once

#include <memory>

#include "absl/status/statusor.h"

#include "server/networks/field.h"
#include "server/serving/model.h"
#include "server/serving/model_file.h"
#include "server/tensors/backend.h"

namespace inr {

// MakeField for a sampled signal, and a RadianceField for a scene.
std::unique_ptr<Field> MakeFieldOn(const v1::Domain& domain, const v1::FitOptions& options, Parameters& parameters);

// Sets the description's levels of detail to the field's.
void DescribeLevels(const Field& field, v1::Model& description);

// Builds the model that `file` describes, with copies of its tensors and in the arithmetic that it names. The caller
// has entered the device.
absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const ModelFile& file, Backend backend);

}  // namespace inr
