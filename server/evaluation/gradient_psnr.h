#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>

#include "absl/status/status.h"

#include "server/base/signal.h"
#include "server/evaluation/hold_out.h"
#include "server/evaluation/measures.h"
#include "server/serving/model.h"

namespace inr {

// The measure of TUNER (Novello et al. 2025): the PSNR between two maps. One is the magnitude of a model's gradient in
// brightness, scaled from its extremes to 0 and 1 and truncated to 8 bits. The other is the truth's Sobel magnitude
// over its maximum. The scales are those of the whole picture, and are known only at the end, so the pixels are summed
// in narrow bins of the first magnitude.
class GradientPsnr {
 public:
  // Adds the pixels [first, end), in row order.
  absl::Status Add(const Model& model, std::optional<int> level, const Signal& truth, const HoldOut& hold_out,
                   int64_t first, int64_t end, CheckActive check_active);

  // In dB, on the held-out pixels or the others.
  double Of(bool held_out) const;

 private:
  struct Bin {
    double pixels = 0;
    double magnitude = 0;
    double sobel = 0;
    double sobel_squared = 0;
  };

  std::array<std::map<uint64_t, Bin>, 2> bins_;
  double least_ = std::numeric_limits<double>::max();
  double greatest_ = 0;
  double greatest_sobel_ = 0;
};

}  // namespace inr
