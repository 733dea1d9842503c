// Power spectra of brightness. Each is of the middle 512 x 512 pixels at most, without their mean and under a Hann
// window. LibTorch's exceptions pass through.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

#include "server/base/signal.h"
#include "server/evaluation/measures.h"
#include "server/serving/model.h"

namespace inr {

// A picture's width and height.
using Lattice = std::array<int64_t, 2>;

struct Spectrum {
  // The share of the power beyond either of these frequencies, in cycles across the signal. It leaves out the two bins
  // next to the band, into which the window spreads what is inside.
  double ShareOutside(double band_x, double band_y) const;

  int64_t width;
  int64_t height;
  // The distance between bins along x and y, in cycles across the signal.
  std::array<double, 2> spacing;
  // In row order, with zero at (width / 2, height / 2). A wave has the same power however finely it is sampled.
  std::vector<double> power;
};

Spectrum SpectrumOf(const Signal& picture);

// Samples the model twice as finely as `lattice`, over the same part as a picture of that size.
absl::StatusOr<Spectrum> SpectrumOf(const Model& model, const Lattice& lattice, std::optional<int> level,
                                    CheckActive check_active);

}  // namespace inr
