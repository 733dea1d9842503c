#include "server/base/signal.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace inr {
namespace {

// Statistics are of about this many values.
constexpr int64_t kSamples = 1 << 15;

// An odd number that shares no factor with the channels, and that leaves about kSamples of `count`.
int64_t SampleStride(int64_t count) { return count / kSamples / 6 * 6 + 1; }

// Where the brightest 2% of the values take up over 15/16 of the range, a linear fit would spend its precision on them.
template <typename T>
double Knee(std::span<const T> values, double largest) {
  std::vector<double> magnitudes;
  for (size_t i = 0; i < values.size(); i += SampleStride(values.size()))
    magnitudes.push_back(std::abs(double{1} * values[i]));
  const auto bulk = magnitudes.begin() + (std::ssize(magnitudes) - 1) * 98 / 100;
  std::ranges::nth_element(magnitudes, bulk);
  return *bulk > 0 && largest > 16 * *bulk ? std::max(*bulk, largest * 1e-6) : 0;
}

template <typename T>
void Measure(std::span<const T> values, v1::Domain& domain) {
  T low = values[0];
  T high = low;
  for (const T value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double full_scale = FullScale(domain.element_type());
  domain.set_min_value(low / full_scale);
  domain.set_max_value(high / full_scale);
  if (std::is_floating_point_v<T>) domain.set_knee(Knee(values, std::max(-domain.min_value(), domain.max_value())));

  const auto compressed = [&](double stored) { return Compress(stored / full_scale, domain.knee()); };
  if (low == high) return;
  const int64_t channels = domain.channels();
  const int64_t width = domain.size(0);
  double detail = 0;
  double ripple = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(values); i += SampleStride(values.size()), ++count) {
    // The outermost pixels repeat beyond the edge.
    const auto at = [&](int right, int down) {
      const int64_t x = std::clamp<int64_t>(i / channels % width + right, 0, width - 1);
      const int64_t y = std::clamp<int64_t>(i / channels / width + down, 0, domain.size(1) - 1);
      return compressed(values[(y * width + x) * channels + i % channels]);
    };
    const auto curvature = [&](int down) { return at(-1, down) - 2 * at(0, down) + at(1, down); };
    detail += std::pow((curvature(0) + at(0, -1) - 2 * at(0, 0) + at(0, 1)) / 8, 2);
    ripple += std::pow((curvature(-1) - 2 * curvature(0) + curvature(1)) / 16, 2);
  }
  const double range = compressed(high) - compressed(low);
  domain.set_detail(std::sqrt(detail / count) / range);
  domain.set_ripple(std::sqrt(ripple / count) / range);
}

}  // namespace

double Compress(double value, double knee) { return knee > 0 ? std::asinh(value / knee) : value; }

Signal PictureSignal(Array values, bool has_alpha) {
  Signal signal;
  signal.domain.add_size(values.shape()[1]);
  signal.domain.add_size(values.shape()[0]);
  signal.domain.set_channels(values.shape()[2]);
  signal.domain.set_has_alpha(has_alpha);
  signal.domain.set_element_type(values.type());
  values.Visit([&]<typename T>(std::span<T> elements) { Measure<T>(elements, signal.domain); });
  signal.arrays.emplace(Signal::kValues, std::move(values));
  return signal;
}

}  // namespace inr
