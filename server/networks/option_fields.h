// An architecture's options by name. They are the fields with an OptionSpec in whichever messages a FitOptions has set,
// so a new option needs only its line in options.proto.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/architecture.pb.h"
#include "inr/v1/options.pb.h"

namespace inr {

// Sets the option `name` from text.
absl::Status SetOption(v1::FitOptions& options, std::string_view name, std::string_view text);

// Checks that the options that are set are in range.
absl::Status CheckOptionRanges(const v1::FitOptions& options);

// Checks that there is a network, and that every option is set and in range.
absl::Status CheckOptionsComplete(const v1::FitOptions& options);

// Lists the options, with their present values as the defaults.
std::vector<v1::Option> DescribeOptions(const v1::FitOptions& options);

}  // namespace inr
