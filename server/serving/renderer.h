#pragma once

#include <cstdint>
#include <span>

#include "server/serving/predictor.h"
#include "server/serving/render_plan.h"

namespace inr {

// Fills `values` with whole rows of `plan` from `first_row` on.
//
// The field is sampled at the output's pixel centres. Along an axis that shrinks, it is instead sampled at the input's
// and reduced with a Lanczos filter, so that detail too fine for the output does not alias. A picture with alpha is
// always resampled that way, weighted by alpha: between its pixels, the field's colour is partly that of invisible
// ones.
void RenderRows(const Predictor& predictor, const v1::Domain& domain, const RenderPlan& plan, int64_t first_row,
                std::span<float> values);

}  // namespace inr
