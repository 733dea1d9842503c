// Tells an uploaded file of weights from other uploads. Free of LibTorch headers, and no call throws.
#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace inr {

// Whether `file` begins as a safetensors file does, which no picture can.
bool LooksLikeWeights(std::string_view file);

// `file` may come from anyone. INVALID_ARGUMENT unless it is a whole safetensors file with a tensor in it.
absl::Status CheckWeightsFile(std::string_view file);

}  // namespace inr
