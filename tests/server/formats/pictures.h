// Pictures and files for the tests of this folder.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/absl_check.h"
#include "gmock/gmock.h"

#include "server/formats/picture.h"
#include "tests/support/status_testing.h"

namespace inr {

MATCHER_P(IsRefused, cause, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return absl::IsInvalidArgument(status) && status.message().find(cause) != std::string_view::npos;
}

// Ends the test program if the file is refused.
inline Signal Decoded(std::string_view file) { return DecodePicture(file).value().signal; }

// The samples as they are stored: 0 to 255 for 8 bits.
inline std::vector<float> Stored(const Array& array) {
  return array.Visit([](auto values) { return std::vector<float>(values.begin(), values.end()); });
}

inline PictureLayout Layout(v1::View::Format format, int64_t width, int64_t height, int channels,
                            v1::ElementType type = v1::ELEMENT_TYPE_UINT8) {
  PictureLayout layout{.width = width, .height = height, .format = format, .band_rows = 3};
  layout.domain.set_channels(channels);
  layout.domain.set_has_alpha(channels % 2 == 0);
  layout.domain.set_element_type(type);
  return layout;
}

inline std::string Encoded(const PictureLayout& layout, const std::vector<float>& values) {
  std::string file;
  ABSL_CHECK_OK(EncodePicture(
      layout,
      [&](int64_t first_row, std::span<float> band) {
        std::copy_n(&values[first_row * layout.width * layout.domain.channels()], band.size(), band.begin());
        return absl::OkStatus();
      },
      [&](std::string_view bytes) {
        file += bytes;
        return absl::OkStatus();
      }));
  return file;
}

inline std::string Flat(int width, int height, float value, v1::View::Format format = v1::View::PNG) {
  return Encoded(Layout(format, width, height, 3), std::vector<float>(size_t{3} * width * height, value));
}

// Values in (0, 1] with no pattern that a codec or a mistake in the layout could keep.
inline std::vector<float> Noise(int64_t count) {
  std::vector<float> values(count);
  uint32_t state = 1;
  for (float& value : values) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>((state >> 24) % 255 + 1) / 255;
  }
  return values;
}

// A .npy file with this header dictionary and these elements.
template <typename T>
std::string Npy(const std::string& descr, const std::string& shape, const std::vector<T>& elements,
                bool fortran_order = false, char version = 1) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + (fortran_order ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY" + std::string{version, 0} + length + header +
         std::string(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T));
}

}  // namespace inr
