#pragma once

#include "inr/v1/options.pb.h"

namespace inr {

inline double BudgetSeconds(const v1::FitOptions& options) {
  return options.time().seconds() + options.time().nanos() * 1e-9;
}

}  // namespace inr
