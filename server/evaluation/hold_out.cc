#include "server/evaluation/hold_out.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"

#include "server/base/limits.h"

namespace inr {
namespace {

// Calls `visit` with each pixel of the picture that is `distance` steps along the axes from (x, y).
template <typename Visit>
void ForEachAtDistance(int64_t x, int64_t y, int64_t distance, int64_t width, int64_t height, const Visit& visit) {
  for (int64_t row = std::max<int64_t>(0, y - distance); row <= std::min(height - 1, y + distance); ++row) {
    const int64_t across = distance - std::abs(row - y);
    if (x - across >= 0) visit(row * width + x - across);
    if (across > 0 && x + across < width) visit(row * width + x + across);
  }
}

}  // namespace

HoldOut::HoldOut(int64_t pixels, double share, uint64_t seed) {
  if (!(share > 0)) return;
  // As doubles, 0.29 * 100 is just under 29.
  count_ = std::max<int64_t>(1, std::floor(share * pixels * (1 + 1e-15)));
  if (count_ >= pixels) {
    throw std::invalid_argument(
        absl::StrCat("hold_out is ", share, ", which leaves none of the signal's ", pixels, " samples to train on"));
  }
  // Knuth's algorithm S. The standard fixes this generator's numbers, though not a distribution's.
  std::mt19937_64 random(seed);
  held_.resize(pixels);
  for (int64_t pixel = 0, wanted = count_; wanted > 0; ++pixel) {
    const uint64_t draw = absl::Uint128High64(absl::uint128(random()) * (pixels - pixel));
    if (std::cmp_greater_equal(draw, wanted)) continue;
    held_[pixel] = true;
    --wanted;
  }
}

std::vector<int64_t> HoldOut::Subset(int64_t most) const {
  std::vector<int64_t> subset;
  for (int64_t pixel = 0, rank = 0; rank < count_; ++pixel) {
    if (held_[pixel] && rank++ * most >= std::ssize(subset) * count_) subset.push_back(pixel);
  }
  return subset;
}

Array HoldOut::Fill(const Array& picture) const {
  const int64_t height = picture.shape()[0];
  const int64_t width = picture.shape()[1];
  const int64_t channels = picture.shape()[2];
  Array filled(picture.type(), picture.shape());
  std::ranges::copy(picture.bytes(), filled.bytes().begin());
  filled.Visit([&]<typename T>(std::span<T> values) {
    for (int64_t pixel = 0; pixel < width * height; ++pixel) {
      if (!contains(pixel)) continue;
      std::array<double, limits::kChannels> sum = {};
      int seen = 0;
      for (int64_t distance = 1;; ++distance) {
        ForEachAtDistance(pixel % width, pixel / width, distance, width, height, [&](int64_t other) {
          if (held_[other]) return;
          ++seen;
          for (int c = 0; c < channels; ++c) sum[c] += values[other * channels + c];
        });
        if (seen > 0) break;
      }
      for (int c = 0; c < channels; ++c) {
        values[pixel * channels + c] = static_cast<T>(sum[c] / seen + (std::is_integral_v<T> ? 0.5 : 0));
      }
    }
  });
  return filled;
}

}  // namespace inr
