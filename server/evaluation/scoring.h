#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"

namespace inr {

// A model being compared with a truth.
class Scoring {
 public:
  virtual ~Scoring() = default;

  // Of the samples that are not held out. Unset if that took too long for one call, so that it must be asked again.
  virtual absl::StatusOr<std::optional<double>> PsnrAlone() = 0;
  // Does a short piece of the work of Scores, which may take minutes in all. Returns whether none is left.
  virtual absl::StatusOr<bool> Advance() { return true; }
  // One for the samples that are not held out, then one for the others if there are any.
  virtual absl::StatusOr<std::vector<v1::Score>> Scores(bool with_gradient_psnr) = 0;
};

}  // namespace inr
