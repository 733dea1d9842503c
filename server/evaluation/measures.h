// What the scores and figures have in common.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "inr/v1/array.pb.h"

#include "server/base/signal.h"

namespace inr {

// Called between pieces of long work, which its error ends.
using CheckActive = absl::FunctionRef<absl::Status()>;

// In dB, and at most 200, so that a perfect fit has a finite score.
inline double Psnr(double mean_squared_error, double peak) {
  return -10 * std::log10(std::max(mean_squared_error / (peak * peak), 1e-20));
}

// Full scale for 8-bit data, otherwise the data's range.
inline double PeakOf(const v1::Domain& domain) {
  const double range = domain.max_value() - domain.min_value();
  return domain.element_type() == v1::ELEMENT_TYPE_UINT8 || range == 0 ? 1 : range;
}

// Appends the coordinates of a pixel, numbered in row order.
inline void AppendCentre(int64_t pixel, int64_t width, int64_t height, std::vector<float>& points) {
  const int64_t row = pixel / width;
  points.push_back(static_cast<float>((pixel - row * width + 0.5) / width));
  points.push_back(static_cast<float>((row + 0.5) / height));
}

// The luma of ITU-R BT.601, or the grey value, of a pixel whose channels are `stride` apart. Alpha is ignored.
template <typename T>
double Brightness(const T* pixel, int channels, int stride = 1) {
  return channels < 3 ? pixel[0] : 0.299 * pixel[0] + 0.587 * pixel[stride] + 0.114 * pixel[stride + stride];
}

// The same of a picture's pixel, in the units of queries. The outermost pixels repeat beyond the edge.
inline double BrightnessAt(const Array& picture, int64_t x, int64_t y) {
  const int64_t width = picture.shape()[1];
  const int64_t channels = picture.shape()[2];
  const int64_t pixel =
      std::clamp<int64_t>(y, 0, picture.shape()[0] - 1) * width + std::clamp<int64_t>(x, 0, width - 1);
  return picture.Visit([&](auto values) { return Brightness(&values[pixel * channels], channels); }) /
         FullScale(picture.type());
}

}  // namespace inr
