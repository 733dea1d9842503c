// An architecture's options by name. They are the fields with an OptionSpec in whichever messages a FitOptions has set,
// so a new option needs only its line in a .proto file.
#pragma once

#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/architecture.pb.h"
#include "inr/v1/options.pb.h"

namespace inr {

// Sets the option `name` from text.
absl::Status SetOption(v1::FitOptions& options, std::string_view name, std::string_view text);

// An option's name, and a number, a switch or the name of a choice.
struct NamedValue {
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  NamedValue(std::string_view name, Number number) : name(name), number(static_cast<double>(number)) {}
  NamedValue(std::string_view name, const char* choice) : name(name), choice(choice) {}

  std::string_view name;
  double number = 0;
  std::string_view choice;
};

// Sets those of the options that are unset. A number is moved into its option's range.
void DefaultOptions(v1::FitOptions& options, std::initializer_list<NamedValue> defaults);

// Of a number.
double OptionValue(v1::FitOptions options, std::string_view name);

// Checks that the options that are set are in range.
absl::Status CheckOptionRanges(const v1::FitOptions& options);

// Checks that there is a network, and that every option is set and in range.
absl::Status CheckOptionsComplete(const v1::FitOptions& options);

// Lists the options, with their present values as the defaults.
std::vector<v1::Option> DescribeOptions(const v1::FitOptions& options);

}  // namespace inr
