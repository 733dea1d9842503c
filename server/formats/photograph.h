// A scene's pictures and masks, which are reduced as they are decoded. Thread-safe.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/formats/scene.h"

namespace inr {

struct PhotographHeader {
  PictureSize size;  // As stored.
  bool sideways;     // Whether its EXIF orientation swaps the sides.
  bool deep;         // Whether it has 16 bits.
  std::string icc_profile;
};

// Refuses all but PNG, JPEG, WebP and TIFF of up to 16 bits.
absl::StatusOr<PhotographHeader> ReadPhotographHeader(std::string_view file);

struct PhotographReading {
  PictureSize size;  // Of the result, which is no larger than the picture.
  bool upright;      // Whether to apply the EXIF orientation.
  int shrink = 1;    // As for ReadWithVips: quicker, but not the exact mean.
};

// Fills `rgba`, and returns whether any alpha in the file is below full. T is uint16_t, or uint8_t unless it is deep.
template <typename T>
absl::StatusOr<bool> ReadPhotograph(std::string_view file, const PhotographReading& how, std::span<T> rgba);

// Sets `keep` to 0 wherever it touches a pixel that is black or transparent, or if `inverted` one that is neither.
absl::Status ReadMask(std::string_view file, const PhotographReading& how, bool inverted, std::span<uint8_t> keep);

}  // namespace inr
