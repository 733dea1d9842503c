#include "server/evaluation/figures.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "server/base/checked_size.h"
#include "server/evaluation/measures.h"

namespace inr {
namespace {

constexpr int64_t kLongestSide = 512;
// The ends of the colour scales: as shares of the peak, and of the greatest power.
constexpr double kLeastError = 1e-3;
constexpr double kGreatestError = 0.25;
constexpr double kLeastPower = 1e-10;

// Where `value` lies between `low` and `high`, from 0 to 1.
double Share(double value, double low, double high) {
  return value > low ? std::min(1.0, (value - low) / (high - low)) : 0;
}

// From black at `low` through purple and orange to pale yellow at `high`, rising evenly in lightness with the
// logarithm.
void PaintHeat(double value, double low, double high, uint8_t* pixel) {
  constexpr double kStops[][3] = {{0, 0, 4},     {66, 10, 104},  {147, 38, 103},
                                  {221, 81, 58}, {252, 165, 10}, {252, 255, 164}};
  constexpr int kSpans = std::size(kStops) - 1;
  const double place = Share(std::log(value), std::log(low), std::log(high)) * kSpans;
  const int stop = std::min(static_cast<int>(place), kSpans - 1);
  for (int c = 0; c < 3; ++c) pixel[c] = std::lround(std::lerp(kStops[stop][c], kStops[stop + 1][c], place - stop));
}

}  // namespace

BlockMeans::BlockMeans(int64_t width, int64_t height, int channels)
    : width_(width),
      height_(height),
      channels_(channels),
      block_(CeilDiv(std::max(width, height), kLongestSide)),
      columns_(CeilDiv(width, block_)),
      sums_(CeilDiv(height, block_) * columns_ * channels) {}

template <typename Value>
void BlockMeans::AddRow(int64_t row, const Value& value) {
  double* sum = &sums_[row / block_ * columns_ * channels_];
  for (int64_t left = 0; left < width_; left += block_, sum += channels_) {
    for (int64_t x = left; x < std::min(width_, left + block_); ++x) {
      for (int c = 0; c < channels_; ++c) sum[c] += value(x * channels_ + c);
    }
  }
}

template <typename Paint>
Array BlockMeans::Draw(int channels, const Paint& paint) const {
  Array picture(v1::ELEMENT_TYPE_UINT8, {CeilDiv(height_, block_), columns_, channels});
  for (int64_t i = 0; i < std::ssize(sums_); ++i) {
    const int64_t pixel = i / channels_;
    const int64_t area =
        std::min(block_, width_ - pixel % columns_ * block_) * std::min(block_, height_ - pixel / columns_ * block_);
    paint(sums_[i] / area, i % channels_, &picture.values<uint8_t>()[pixel * channels]);
  }
  return picture;
}

Thumbnails::Thumbnails(const Signal& reference)
    : signal_(reference),
      reference_(reference.domain.size(0), reference.domain.size(1), reference.domain.channels()),
      reconstruction_(reference_),
      squared_error_(reference.domain.size(0), reference.domain.size(1), 1) {}

void Thumbnails::AddRow(int64_t row, const float* rendered) {
  const int channels = signal_.domain.channels();
  const int64_t first = row * signal_.domain.size(0) * channels;
  const double per_step = 1.0 / FullScale(signal_.domain.element_type());
  signal_.values().Visit([&](auto stored) {
    const auto truth = [&](int64_t i) { return stored[first + i] * per_step; };
    reference_.AddRow(row, truth);
    reconstruction_.AddRow(row, [&](int64_t i) { return rendered[i]; });
    squared_error_.AddRow(row, [&](int64_t x) {
      double squares = 0;
      for (int64_t i = x * channels; i < (x + 1) * channels; ++i) squares += std::pow(rendered[i] - truth(i), 2);
      return squares / channels;
    });
  });
}

void Thumbnails::Draw(Figures& figures) const {
  const v1::Domain& domain = signal_.domain;
  // Floats are shown over the reference's range, compressed as a field fits them.
  const auto paint = [&](double value, int channel, uint8_t* pixel) {
    const bool is_alpha = domain.has_alpha() && channel == domain.channels() - 1;
    const double share = domain.element_type() != v1::ELEMENT_TYPE_FLOAT32 || is_alpha
                             ? Share(value, 0, 1)
                             : Share(Compress(value, domain.knee()), Compress(domain.min_value(), domain.knee()),
                                     Compress(domain.max_value(), domain.knee()));
    pixel[channel] = std::lround(255 * share);
  };
  figures.reference = reference_.Draw(domain.channels(), paint);
  figures.reconstruction = reconstruction_.Draw(domain.channels(), paint);
  figures.error_map = squared_error_.Draw(3, [&](double square, int /*channel*/, uint8_t* pixel) {
    PaintHeat(std::sqrt(square) / PeakOf(domain), kLeastError, kGreatestError, pixel);
  });
}

void DrawSpectra(const Spectrum& reference, const Spectrum& model, Figures& figures) {
  const double greatest = std::max(std::ranges::max(reference.power), std::ranges::max(model.power));
  const auto draw = [&](const Spectrum& spectrum) {
    BlockMeans means(model.width, model.height, 1);
    const int64_t left = model.width / 2 - spectrum.width / 2;
    const int64_t top = model.height / 2 - spectrum.height / 2;
    for (int64_t y = 0; y < spectrum.height; ++y) {
      means.AddRow(top + y, [&](int64_t x) {
        return x >= left && x < left + spectrum.width ? spectrum.power[y * spectrum.width + x - left] : 0;
      });
    }
    return means.Draw(3, [&](double power, int /*channel*/, uint8_t* pixel) {
      PaintHeat(power, kLeastPower * greatest, greatest, pixel);
    });
  };
  figures.reference_spectrum = draw(reference);
  figures.spectrum = draw(model);
}

}  // namespace inr
