#pragma once

#include <memory>
#include <vector>

#include "server/networks/field.h"

namespace inr {

// It has an encoding per level of detail, and so makes them itself.
std::unique_ptr<Field> MakeBanf(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters);

// What BanfOptions.grid_sides is for these options. Every level's grids span from the same coarsest side to its share
// of the finest.
std::vector<int32_t> BanfGridSides(const v1::FitOptions& options);

}  // namespace inr
