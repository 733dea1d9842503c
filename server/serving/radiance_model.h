#pragma once

#include <memory>

#include "server/networks/field.h"
#include "server/serving/model.h"

namespace inr {

// `field` is a RadianceField, whose parameters have their values.
std::shared_ptr<const Model> MakeRadianceModel(v1::Model description, std::unique_ptr<Parameters> parameters,
                                               std::unique_ptr<Field> field, const Backend& backend);

}  // namespace inr
