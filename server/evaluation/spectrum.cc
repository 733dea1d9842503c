#include "server/evaluation/spectrum.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ATen/ops/arange.h"
#include "ATen/ops/fft_fft2.h"
#include "ATen/ops/fft_fftshift.h"
#include "ATen/ops/from_blob.h"

#include "server/base/status.h"

namespace inr {
namespace {

constexpr int64_t kLongestCrop = 512;
constexpr int64_t kRowsPerQuery = 128;
// Half the main lobe of a Hann window.
constexpr double kWindowBins = 2;

// The middle of an axis, in pixels.
struct Crop {
  explicit Crop(int64_t pixels)
      : size(std::min(pixels, kLongestCrop)), first((pixels - size) / 2), spacing(static_cast<double>(pixels) / size) {}

  int64_t size;
  int64_t first;
  double spacing;
};

at::Tensor Hann(int64_t size) {
  return at::arange(size, at::kDouble).add(0.5).mul(std::numbers::pi / size).sin().square();
}

// Replaces samples, which `power` holds, with their spectrum.
Spectrum Transform(Spectrum spectrum) {
  const at::Tensor samples = at::from_blob(spectrum.power.data(), {spectrum.height, spectrum.width}, at::kDouble);
  const at::Tensor window = Hann(spectrum.height).outer(Hann(spectrum.width));
  window.div_(window.sum());
  // The first subtraction leaves a constant picture no rounding error to show.
  samples.sub_(samples.min());
  samples.sub_(samples.mul(window).sum()).mul_(window);
  samples.copy_(at::fft_fftshift(at::fft_fft2(samples).abs().square()));
  return spectrum;
}

}  // namespace

double Spectrum::ShareOutside(double band_x, double band_y) const {
  const auto is_outside = [](int64_t bin, int64_t bins, double band) {
    return std::abs(bin - bins / 2) >= band + kWindowBins;
  };
  double all = 0;
  double outside = 0;
  for (int64_t i = 0; i < std::ssize(power); ++i) {
    all += power[i];
    if (is_outside(i % width, width, band_x / spacing[0]) || is_outside(i / width, height, band_y / spacing[1])) {
      outside += power[i];
    }
  }
  return all > 0 ? outside / all : 0;
}

Spectrum SpectrumOf(const Signal& picture) {
  const Crop across(picture.domain.size(0));
  const Crop down(picture.domain.size(1));
  Spectrum spectrum = {across.size, down.size, {across.spacing, down.spacing}};
  for (int64_t y = down.first; y < down.first + down.size; ++y) {
    for (int64_t x = across.first; x < across.first + across.size; ++x) {
      spectrum.power.push_back(BrightnessAt(picture.values(), x, y));
    }
  }
  return Transform(std::move(spectrum));
}

absl::StatusOr<Spectrum> SpectrumOf(const Model& model, const Lattice& lattice, std::optional<int> level,
                                    CheckActive check_active) {
  const Crop across(lattice[0]);
  const Crop down(lattice[1]);
  const int channels = model.description().domain().channels();
  Spectrum spectrum = {2 * across.size, 2 * down.size, {across.spacing, down.spacing}};
  std::vector<float> points;
  std::vector<float> values;
  for (int64_t top = 0; top < spectrum.height; top += kRowsPerQuery) {
    INR_RETURN_IF_ERROR(check_active());
    points.clear();
    for (int64_t y = top; y < std::min(spectrum.height, top + kRowsPerQuery); ++y) {
      const int64_t first = 2 * ((2 * down.first + y) * lattice[0] + across.first);
      for (int64_t x = 0; x < spectrum.width; ++x) AppendCentre(first + x, 2 * lattice[0], 2 * lattice[1], points);
    }
    values.resize(points.size() / 2 * channels);
    INR_RETURN_IF_ERROR(model.Query(points, values, {.level = level}));
    for (size_t i = 0; i < values.size(); i += channels) spectrum.power.push_back(Brightness(&values[i], channels));
  }
  return Transform(std::move(spectrum));
}

}  // namespace inr
