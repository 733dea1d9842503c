#include "server/evaluation/gradient_psnr.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "server/base/status.h"

namespace inr {
namespace {

constexpr int64_t kPixelsPerQuery = 1 << 15;
// Of a double, which leaves 4096 bins per octave.
constexpr int kDroppedBits = 40;

double Sobel(const Array& picture, int64_t x, int64_t y) {
  const auto at = [&](int right, int down) { return BrightnessAt(picture, x + right, y + down); };
  const double falling = at(1, 1) - at(-1, -1);
  const double rising = at(1, -1) - at(-1, 1);
  return std::hypot(falling + rising + 2 * (at(1, 0) - at(-1, 0)), falling - rising + 2 * (at(0, 1) - at(0, -1)));
}

}  // namespace

absl::Status GradientPsnr::Add(const Model& model, std::optional<int> level, const Signal& truth,
                               const HoldOut& hold_out, int64_t first, int64_t end, CheckActive check_active) {
  const int64_t width = truth.domain.size(0);
  const int64_t height = truth.domain.size(1);
  const int channels = truth.domain.channels();
  std::vector<float> points;
  std::vector<float> gradients;
  for (; first < end; first += kPixelsPerQuery) {
    INR_RETURN_IF_ERROR(check_active());
    const int64_t count = std::min(kPixelsPerQuery, end - first);
    points.clear();
    for (int64_t pixel = first; pixel < first + count; ++pixel) AppendCentre(pixel, width, height, points);
    gradients.resize(points.size() * channels);
    INR_RETURN_IF_ERROR(model.Query(points, gradients, {v1::QueryRequest::GRADIENT, level}));
    for (int64_t i = 0; i < count; ++i) {
      // Per pixel, as Sobel's is.
      const float* gradient = &gradients[2 * i * channels];
      const double magnitude =
          std::hypot(Brightness(gradient, channels, 2) / width, Brightness(gradient + 1, channels, 2) / height);
      const double sobel = Sobel(truth.values(), (first + i) % width, (first + i) / width);
      least_ = std::min(least_, magnitude);
      greatest_ = std::max(greatest_, magnitude);
      greatest_sobel_ = std::max(greatest_sobel_, sobel);
      Bin& bin = bins_[hold_out.contains(first + i) ? 1 : 0][std::bit_cast<uint64_t>(magnitude) >> kDroppedBits];
      bin.pixels += 1;
      bin.magnitude += magnitude;
      bin.sobel += sobel;
      bin.sobel_squared += sobel * sobel;
    }
  }
  return absl::OkStatus();
}

double GradientPsnr::Of(bool held_out) const {
  const double per_sobel = greatest_sobel_ > 0 ? 1 / greatest_sobel_ : 0;
  double pixels = 0;
  double squares = 0;
  for (const auto& [key, bin] : bins_[held_out ? 1 : 0]) {
    const double share = greatest_ > least_ ? (bin.magnitude / bin.pixels - least_) / (greatest_ - least_) : 0;
    const double grey = std::trunc(255 * share) / 255;
    pixels += bin.pixels;
    squares += bin.pixels * grey * grey - 2 * grey * bin.sobel * per_sobel + bin.sobel_squared * per_sobel * per_sobel;
  }
  return Psnr(squares / pixels, 1);
}

}  // namespace inr
