#include "server/serving/render_plan.h"

#include <algorithm>
#include <cmath>

#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr {
namespace {

// Large enough that the threads seldom wait for each other, and small enough for one message.
constexpr int64_t kBandBytes = 3 << 20;

absl::StatusOr<RenderPlan::Axis> PlanAxis(const v1::View& view, const v1::Domain& domain, int index) {
  const char* name = index == 0 ? "x" : "y";
  const auto samples = static_cast<double>(domain.size(index));
  RenderPlan::Axis axis{.start = 0, .end = samples};
  if (!view.region().empty()) {
    axis = {.start = view.region(index).start(), .end = view.region(index).end()};
    if (!(0 <= axis.start && axis.start < axis.end && axis.end <= samples)) {
      return Invalid("region is ", axis.start, ":", axis.end, " along ", name,
                     ", but must be a rising range within 0:", domain.size(index));
    }
  }
  const double scale = view.has_scale() ? view.scale() : 1;
  const double size =
      view.size().empty() ? std::max(1.0, std::round((axis.end - axis.start) * scale)) : view.size(index);
  if (size < 1 || size > limits::kRenderSide) {
    return Invalid(view.size().empty() ? "scale" : "size", " gives ", size, " samples along ", name,
                   ", but a render has from 1 to ", limits::kRenderSide);
  }
  axis.size = static_cast<int64_t>(size);
  return axis;
}

}  // namespace

std::vector<int64_t> RenderPlan::shape() const {
  if (channels == 1) return {y.size, x.size};
  return {y.size, x.size, channels};
}

absl::StatusOr<RenderPlan> PlanRender(const v1::View& view, const v1::Domain& domain) {
  if (view.has_scale() && !view.size().empty()) return Invalid("give scale or size, not both");
  if (view.has_scale() && !(view.scale() > 0 && std::isfinite(view.scale()))) {
    return Invalid("scale is ", view.scale(), ", but must be a positive number");
  }
  if (!view.size().empty() && view.size_size() != domain.size_size()) {
    return Invalid("size has ", view.size_size(), " entries, but the model has ", domain.size_size(), " axes");
  }
  if (!view.region().empty() && view.region_size() != domain.size_size()) {
    return Invalid("region has ", view.region_size(), " ranges, but the model has ", domain.size_size(), " axes");
  }
  RenderPlan plan{.channels = domain.channels()};
  if (view.has_level()) plan.level = view.level();
  INR_ASSIGN_OR_RETURN(plan.x, PlanAxis(view, domain, 0));
  INR_ASSIGN_OR_RETURN(plan.y, PlanAxis(view, domain, 1));
  // An axis that shrinks is evaluated at every input sample.
  const auto evaluated = [](const RenderPlan::Axis& axis) {
    return std::max<int64_t>(axis.size, axis.end - axis.start);
  };
  if (evaluated(plan.x) * evaluated(plan.y) > limits::kRenderPixels) {
    return Invalid(view.has_scale() ? "scale" : "size", " needs ", evaluated(plan.x), "x", evaluated(plan.y),
                   " pixels, and the limit for a render is ", limits::kRenderPixels);
  }

  const int64_t row_bytes = plan.row_values() * sizeof(float);
  plan.band_rows = std::max<int64_t>(1, kBandBytes / row_bytes);
  // The filter reaches three output rows past each end of a band, and those are evaluated for both bands.
  if (plan.y.shrinks()) plan.band_rows = std::max(plan.band_rows, std::min<int64_t>(48, 4 * kBandBytes / row_bytes));
  return plan;
}

absl::Status CheckLevel(const v1::Model& description, std::optional<int> level) {
  if (!level || (*level >= 0 && *level < description.levels_size())) return absl::OkStatus();
  if (description.levels().empty()) {
    return Invalid("level is ", *level, ", but this model has no levels of detail: only bacon and banf have them");
  }
  return Invalid("level is ", *level, ", but this model's levels are 0 (the coarsest) to ",
                 description.levels_size() - 1);
}

}  // namespace inr
