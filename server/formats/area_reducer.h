#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace inr {

// Reduces an RGBA picture row by row. Each pixel becomes the mean over exactly the area that it covers, with colour
// weighted by alpha. Alpha that is not 0 never rounds to 0. T is uint8_t or uint16_t.
template <typename T>
class AreaReducer {
 public:
  // `result` has room for `to_width` x `to_height` x 4 values, and is no larger on either side than the source.
  AreaReducer(int width, int height, int to_width, int to_height, std::span<T> result);

  void AddRow(std::span<const T> row);

 private:
  void Accumulate(std::span<const T> row, float weight);
  void Emit();

  // Lengths are in units that make both sizes of pixel whole: across, a source pixel is `to_width_` long.
  int64_t width_;
  int64_t height_;
  int64_t to_width_;
  int64_t to_height_;
  std::span<T> rest_;
  int64_t filled_ = 0;       // Of the height of the row being made.
  std::vector<float> sums_;  // Premultiplied, at the source's width.
};

}  // namespace inr
