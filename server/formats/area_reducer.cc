#include "server/formats/area_reducer.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace inr {

template <typename T>
AreaReducer<T>::AreaReducer(int width, int height, int to_width, int to_height, std::span<T> result)
    : width_(width), height_(height), to_width_(to_width), to_height_(to_height), rest_(result), sums_(4 * width_) {}

template <typename T>
void AreaReducer<T>::AddRow(std::span<const T> row) {
  if (width_ == to_width_ && height_ == to_height_) {
    std::ranges::copy(row, rest_.begin());
    rest_ = rest_.subspan(row.size());
    return;
  }
  for (int64_t left = to_height_; left > 0;) {
    const int64_t part = std::min(left, height_ - filled_);
    Accumulate(row, static_cast<float>(part) / static_cast<float>(height_));
    left -= part;
    filled_ += part;
    if (filled_ == height_) Emit();
  }
}

template <typename T>
void AreaReducer<T>::Accumulate(std::span<const T> row, float weight) {
  for (size_t i = 0; i < row.size(); i += 4) {
    const float alpha = weight * row[i + 3];
    const float pixel[] = {1.0F * row[i], 1.0F * row[i + 1], 1.0F * row[i + 2], 1};
    for (int channel = 0; channel < 4; ++channel) sums_[i + channel] += alpha * pixel[channel];
  }
}

template <typename T>
void AreaReducer<T>::Emit() {
  const auto rounded = [](float value) {
    return static_cast<T>(std::min<float>(value + 0.5F, std::numeric_limits<T>::max()));
  };
  const float* source = sums_.data();
  int64_t left = to_width_;
  for (int64_t x = 0; x < to_width_; ++x) {
    float sum[4] = {};
    for (int64_t wanted = width_; wanted > 0;) {
      const int64_t part = std::min(wanted, left);
      for (int channel = 0; channel < 4; ++channel) sum[channel] += static_cast<float>(part) * source[channel];
      wanted -= part;
      left -= part;
      if (left == 0) {
        source += 4;
        left = to_width_;
      }
    }
    const bool clear = sum[3] == 0;
    for (int channel = 0; channel < 3; ++channel) rest_[4 * x + channel] = clear ? 0 : rounded(sum[channel] / sum[3]);
    rest_[4 * x + 3] = clear ? 0 : std::max<T>(1, rounded(sum[3] / static_cast<float>(width_)));
  }
  rest_ = rest_.subspan(4 * to_width_);
  filled_ = 0;
  std::ranges::fill(sums_, 0);
}

template class AreaReducer<uint8_t>;
template class AreaReducer<uint16_t>;

}  // namespace inr
