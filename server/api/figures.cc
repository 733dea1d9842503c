#include "server/api/figures.h"

#include <cstdint>
#include <span>
#include <string>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/picture.h"
#include "server/formats/picture_signal.h"

namespace inr {
namespace {

// The rest of a message is for the score.
constexpr size_t kMaxBytes = limits::kMessageBytes - 1024;

// Appends every `stride`th pixel of an 8-bit picture to `png`.
absl::Status EncodePng(const Array& picture, int64_t stride, std::string& png) {
  const int64_t width = picture.shape()[1];
  const int64_t channels = picture.shape()[2];
  PictureLayout layout{.width = CeilDiv(width, stride),
                       .height = CeilDiv(picture.shape()[0], stride),
                       .format = v1::View::PNG,
                       .band_rows = 64};
  layout.domain.set_channels(channels);
  layout.domain.set_has_alpha(EndsInAlpha(channels));
  layout.domain.set_element_type(v1::ELEMENT_TYPE_UINT8);
  layout.domain.set_max_value(1);
  const auto rows = [&](int64_t first_row, std::span<float> values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t x = i / channels % layout.width * stride;
      const int64_t y = (first_row + i / channels / layout.width) * stride;
      values[i] = picture.values<uint8_t>()[(y * width + x) * channels + i % channels] / 255.0f;
    }
    return absl::OkStatus();
  };
  return EncodePicture(layout, rows, [&](std::string_view bytes) {
    png.append(bytes);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<v1::Figures> EncodeFigures(const Figures& figures) {
  for (int64_t stride = 1;; stride *= 2) {
    v1::Figures encoded;
    encoded.set_energy_outside_band(figures.energy_outside_band);
    INR_RETURN_IF_ERROR(EncodePng(figures.reference, stride, *encoded.mutable_reference()));
    INR_RETURN_IF_ERROR(EncodePng(figures.reconstruction, stride, *encoded.mutable_reconstruction()));
    INR_RETURN_IF_ERROR(EncodePng(figures.error_map, stride, *encoded.mutable_error_map()));
    INR_RETURN_IF_ERROR(EncodePng(figures.reference_spectrum, stride, *encoded.mutable_reference_spectrum()));
    INR_RETURN_IF_ERROR(EncodePng(figures.spectrum, stride, *encoded.mutable_spectrum()));
    if (encoded.ByteSizeLong() <= kMaxBytes) return encoded;
  }
}

}  // namespace inr
