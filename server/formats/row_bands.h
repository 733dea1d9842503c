#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

#include "server/base/status.h"
#include "server/formats/picture.h"

namespace inr {

// Reads a RowSource a band at a time, holding one band.
class RowBands {
 public:
  RowBands(const PictureLayout& layout, RowSource rows)
      : rows_(rows),
        height_(layout.height),
        band_rows_(std::clamp<int64_t>(layout.band_rows, 1, layout.height)),
        row_values_(layout.width * layout.domain.channels()),
        band_(band_rows_ * row_values_) {}

  int64_t row_values() const { return row_values_; }

  // The rows from `y` to the end of its band, valid until the next call. Going down the picture reads each band once.
  absl::StatusOr<std::span<float>> From(int64_t y) {
    const int64_t first_row = y - y % band_rows_;
    const std::span<float> band = std::span(band_).first(std::min(band_rows_, height_ - first_row) * row_values_);
    if (first_row != held_first_row_) {
      held_first_row_ = -1;
      INR_RETURN_IF_ERROR(rows_(first_row, band));
      held_first_row_ = first_row;
    }
    return band.subspan((y - first_row) * row_values_);
  }

  // Calls `visitor(first_row, values)` for every band in order, until one call returns an error.
  template <typename Visitor>
  absl::Status ForEach(const Visitor& visitor) {
    for (int64_t y = 0; y < height_; y += band_rows_) {
      INR_ASSIGN_OR_RETURN(const std::span<float> band, From(y));
      INR_RETURN_IF_ERROR(visitor(y, band));
    }
    return absl::OkStatus();
  }

 private:
  RowSource rows_;
  int64_t height_;
  int64_t band_rows_;
  int64_t row_values_;
  std::vector<float> band_;
  int64_t held_first_row_ = -1;
};

}  // namespace inr
