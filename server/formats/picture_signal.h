// What every picture decoder does before and after it reads the samples.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/array.h"
#include "server/base/signal.h"

namespace inr {

// In picture files, the last of two or four channels is alpha.
constexpr bool EndsInAlpha(int64_t channels) { return channels == 2 || channels == 4; }

// INVALID_ARGUMENT if a header describes an empty picture, or one past the limits.
absl::Status CheckPictureSize(int64_t width, int64_t height, int64_t channels);

// `profile`, or nothing if it is for another colour space than that of `channels`. INVALID_ARGUMENT if it is too large.
absl::StatusOr<std::string_view> KeptProfile(std::string_view profile, int64_t channels);

// Describes height x width x channels `values`. A profile for another colour space than theirs is left out.
// INVALID_ARGUMENT gives the position of the first value that is not finite.
absl::StatusOr<Signal> MakePictureSignal(Array values, bool has_alpha, std::string_view icc_profile = {});

}  // namespace inr
