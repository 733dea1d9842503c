#pragma once

#include <string_view>

#include "absl/status/statusor.h"

#include "server/base/signal.h"

namespace inr {

// Reads the data window of a flat, single-part OpenEXR file as float32, with alpha made straight.
absl::StatusOr<Signal> DecodeExr(std::string_view file);

}  // namespace inr
