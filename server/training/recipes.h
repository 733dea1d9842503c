// Our defaults for each architecture, as functions of the signal and the budget, and what they share.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "inr/v1/array.pb.h"
#include "inr/v1/options.pb.h"

namespace inr {

// Sets `field` of `message` to `value`, unless the user has set it.
#define INR_DEFAULT(message, field, value) \
  if (!(message).has_##field()) (message).set_##field(value)

struct ParameterCounts {
  int64_t trained;
  int64_t network;  // Those of the trained ones that every sample is multiplied by.
  int64_t stored;   // At most.
};
// Of a model with these complete options.
ParameterCounts CountParameters(const v1::Domain& domain, const v1::FitOptions& options);

// The largest n from `low` to `high` for which `fits` holds, or `low`. It holds up to some n, then never.
int64_t LargestThatFits(int64_t low, int64_t high, absl::FunctionRef<bool(int64_t)> fits);

// A rate to two significant digits, which keeps stored options readable.
double Rounded(double rate);

// Sets `steps`, unless steps or time are given.
void DefaultSteps(int64_t steps, v1::FitOptions& options);

void CompleteMultiGrid(const v1::Domain& domain, v1::FitOptions& options);
void CompleteHashGrid(const v1::Domain& domain, v1::FitOptions& options);
void CompleteSiren(const v1::Domain& domain, v1::FitOptions& options);

}  // namespace inr
