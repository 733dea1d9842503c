// What a comparison fits on each input, and at what budget.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "inr/v1/options.pb.h"

#include "client/cli/arguments.h"

namespace inr::cli {

// One row of the table: an architecture, with one value of the sweep if that applies to it.
struct Variant {
  v1::FitOptions options;  // Without the seed.
  std::string swept;       // "width=64", or empty.
  bool takes_extractor = false;

  // "siren width=64".
  std::string label() const { return options.architecture() + (swept.empty() ? "" : " " + swept); }
};

struct Design {
  std::vector<Variant> variants;
  std::vector<uint64_t> seeds;
  // In words, such as "10s of training each".
  std::string budget;
};

// Returns the options as the server fills them in, which shows what options an architecture has.
using Planner = absl::FunctionRef<absl::StatusOr<v1::FitOptions>(const v1::FitOptions&)>;

// INVALID_ARGUMENT names the flag. The ranges of values are left to the server.
absl::StatusOr<Design> MakeDesign(const Arguments& arguments, Planner plan);

}  // namespace inr::cli
