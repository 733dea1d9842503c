#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/array.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/query.pb.h"

namespace inr {

// A view, checked against a domain and the limits.
struct RenderPlan {
  struct Axis {
    double start;  // In input samples.
    double end;
    int64_t size;  // Output samples.

    // Input samples per output sample.
    double step() const { return (end - start) / static_cast<double>(size); }
    // Whether the output is coarser than the input, by more than rounding.
    bool shrinks() const { return step() > 1 + 1e-9; }
  };
  Axis x;
  Axis y;
  int channels;
  // How many rows to ask Model::Render for at a time: enough to be efficient, and a few megabytes at most.
  int64_t band_rows;
  // Of detail. Unset: the finest.
  std::optional<int> level;

  int64_t row_values() const { return x.size * channels; }
  // Height, width and channels; without the last for one channel.
  std::vector<int64_t> shape() const;
};

// INVALID_ARGUMENT names the field of `view` that is wrong. The format and the level are not checked.
absl::StatusOr<RenderPlan> PlanRender(const v1::View& view, const v1::Domain& domain);

// INVALID_ARGUMENT unless `level` is unset or one of the model's levels of detail.
absl::Status CheckLevel(const v1::Model& description, std::optional<int> level);

}  // namespace inr
