#include "server/formats/picture_signal.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr {
namespace {

// A profile travels inside every message that describes the signal or its models.
constexpr int64_t kMaxProfileBytes = limits::kMessageBytes / 4;

// ICC.1, section 7.2.6: bytes 16 to 19 of the 128-byte header name the colour space of the data.
bool ProfileMatches(std::string_view profile, int64_t channels) {
  return profile.size() >= 128 && profile.substr(16, 4) == (channels <= 2 ? "GRAY" : "RGB ");
}

absl::Status CheckFinite(const Array& picture) {
  if (picture.type() != v1::ELEMENT_TYPE_FLOAT32) return absl::OkStatus();
  const std::span<const float> values = picture.values<float>();
  const auto found = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
  if (found == values.end()) return absl::OkStatus();
  const int64_t index = found - values.begin();
  const int64_t width = picture.shape()[1];
  const int64_t channels = picture.shape()[2];
  return Invalid("the value at x=", index / channels % width, ", y=", index / channels / width, ", channel ",
                 index % channels, " is ", *found, "; every value must be finite as a float32");
}

}  // namespace

absl::Status CheckPictureSize(int64_t width, int64_t height, int64_t channels) {
  if (width < 1 || height < 1) return Invalid("the picture is empty: ", width, "x", height, " pixels");
  if (std::max(width, height) > limits::kPictureSide || width * height > limits::kPicturePixels) {
    return Invalid("the picture is too large: ", width, "x", height, " pixels; the limit is ", limits::kPictureSide,
                   " a side and ", limits::kPicturePixels, " in all");
  }
  if (channels < 1 || channels > limits::kChannels) {
    return Invalid("the picture has ", channels, " channels; it must have 1 to ", limits::kChannels);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> KeptProfile(std::string_view profile, int64_t channels) {
  if (!ProfileMatches(profile, channels)) return std::string_view();
  if (std::ssize(profile) > kMaxProfileBytes) {
    return Invalid("the colour profile has ", profile.size(), " bytes; the limit is ", kMaxProfileBytes);
  }
  return profile;
}

absl::StatusOr<Signal> MakePictureSignal(Array values, bool has_alpha, std::string_view icc_profile) {
  INR_RETURN_IF_ERROR(CheckFinite(values));
  INR_ASSIGN_OR_RETURN(const std::string_view profile, KeptProfile(icc_profile, values.shape()[2]));
  Signal signal = PictureSignal(std::move(values), has_alpha);
  signal.domain.set_icc_profile(profile);
  return signal;
}

}  // namespace inr
