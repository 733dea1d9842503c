#include "server/training/recipes.h"

#include <cmath>

#include "server/networks/domain.h"
#include "server/networks/field.h"
#include "server/serving/packing.h"

namespace inr {

ParameterCounts CountParameters(const v1::Domain& domain, const v1::FitOptions& options) {
  Parameters parameters;
  MakeField(options, ShapeOf(domain), parameters);
  return {.trained = parameters.count(),
          .network = parameters.count(Parameter::Group::kNetwork),
          .stored = MaxPackedCount(parameters, options.training())};
}

int64_t LargestThatFits(int64_t low, int64_t high, absl::FunctionRef<bool(int64_t)> fits) {
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

double Rounded(double rate) {
  const double unit = std::pow(10, 1 - std::floor(std::log10(rate)));
  return std::round(rate * unit) / unit;
}

void DefaultSteps(int64_t steps, v1::FitOptions& options) {
  if (!options.has_steps() && !options.has_time()) options.set_steps(steps);
}

}  // namespace inr
