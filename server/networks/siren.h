#pragma once

#include <memory>

#include "server/networks/field.h"

namespace inr {

std::unique_ptr<Field> MakeSiren(const v1::NetworkOptions& options, std::unique_ptr<Encoding> encoding,
                                 const FieldShape& shape, Parameters& parameters);

}  // namespace inr
