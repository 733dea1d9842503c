#pragma once

#include <string_view>

#include "absl/status/status.h"

#include "server/formats/manifest.h"

namespace inr {

// Adds the vertices of an ASCII or little-endian PLY file, whose first element they must be.
absl::Status ReadPlyPoints(std::string_view file, PointSample& points);

}  // namespace inr
