#include "server/evaluation/ssim.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace inr {
namespace {

// For values in units of the peak.
constexpr float kC1 = 0.01F * 0.01F;
constexpr float kC2 = 0.03F * 0.03F;
// Keeps the squares of a wild estimate finite.
constexpr float kFarthest = 1e15F;

using Window = std::array<float, kSsimRadius + 1>;

// From the centre outwards.
Window GaussianWindow() {
  const auto gaussian = [](int i) { return std::exp(-i * i / (2 * 1.5 * 1.5)); };
  double sum = 0;
  for (int i = -kSsimRadius; i <= kSsimRadius; ++i) sum += gaussian(i);
  Window window;
  for (int i = 0; i <= kSsimRadius; ++i) window[i] = static_cast<float>(gaussian(i) / sum);
  return window;
}

// Continues 0 1 2 as 2 1 0 0 1 2, in both directions.
int64_t Mirror(int64_t index, int64_t size) {
  while (index < 0 || index >= size) index = index < 0 ? -1 - index : 2 * size - 1 - index;
  return index;
}

// Reads kSsimRadius strides to either side of `from`.
void Blur(const Window window, const float* __restrict from, int64_t stride, int64_t count, float* __restrict to) {
  for (int64_t i = 0; i < count; ++i) {
    float sum = window[0] * from[i];
    for (int tap = 1; tap <= kSsimRadius; ++tap) sum += window[tap] * (from[i - tap * stride] + from[i + tap * stride]);
    to[i] = sum;
  }
}

}  // namespace

// With s = (x + y) / 2 and d = (x - y) / 2, each factor of the similarity has the form (a - b) / (a + b), where a is a
// moment of s plus half the constant, and b the same moment of d. That takes four blurs, and not five.
void SsimMap(const Signal& truth, double peak, const float* estimate, int64_t first_row, const PixelBox& box,
             float* map) {
  static const Window window = GaussianWindow();
  const int64_t width = truth.domain.size(0);
  const int64_t channels = truth.domain.channels();
  const int64_t line = (box.right - box.left) * channels;
  const int64_t padded = line + 2 * channels * kSsimRadius;
  const int64_t rows = box.bottom - box.top + 2 * int64_t{kSsimRadius};

  // Each row holds s, d, and their squares. Values are centred first, or the variances would be lost in rounding.
  thread_local std::vector<float> buffer;
  const int64_t stride = 4 * padded;
  buffer.resize(std::max<size_t>(buffer.size(), (rows + 2) * stride));
  float* const moments = buffer.data();
  const double centre = (truth.domain.min_value() + truth.domain.max_value()) / 2;
  const double per_step = 1.0 / FullScale(truth.domain.element_type());
  const double per_peak = 1 / peak;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t y = Mirror(box.top - kSsimRadius + row, truth.domain.size(1));
    float* const to = moments + row * stride;
    for (int64_t x = box.left - kSsimRadius, at = 0; at < padded;) {
      const int64_t run = x < 0 || x >= width ? 1 : std::min(width, box.right + kSsimRadius) - x;
      const int64_t from = (y * width + Mirror(x, width)) * channels;
      const float* const guess = estimate + (from - first_row * width * channels);
      truth.values().Visit([&](auto stored) {
        for (int64_t i = 0; i < run * channels; ++i) {
          to[at + i] = static_cast<float>((stored[from + i] * per_step - centre) * per_peak);
          to[padded + at + i] = static_cast<float>((guess[i] - centre) * per_peak);
        }
      });
      x += run;
      at += run * channels;
    }
    for (int64_t i = 0; i < padded; ++i) {
      const float guess = std::min(kFarthest, std::max(-kFarthest, to[padded + i]));
      const float s = (to[i] + guess) / 2;
      const float d = (to[i] - guess) / 2;
      to[i] = s;
      to[padded + i] = d;
      to[2 * padded + i] = s * s;
      to[3 * padded + i] = d * d;
    }
  }

  const auto offset = static_cast<float>(std::clamp<double>(centre / peak, -kFarthest, kFarthest));
  float* const down = moments + rows * stride;
  float* const means = down + stride;
  for (int64_t row = kSsimRadius; row < rows - kSsimRadius; ++row, map += line) {
    Blur(window, moments + row * stride, stride, stride, down);
    Blur(window, down + kSsimRadius * channels, channels, 3 * padded + line, means);
    for (int64_t i = 0; i < line; ++i) {
      const float s = means[i];
      const float d = means[padded + i];
      const float light = (s + offset) * (s + offset) + kC1 / 2;
      const float contrast = std::abs(means[2 * padded + i] - s * s) + kC2 / 2;
      const float variance = std::abs(means[3 * padded + i] - d * d);
      map[i] = (light - d * d) / (light + d * d) * ((contrast - variance) / (contrast + variance));
    }
  }
}

}  // namespace inr
