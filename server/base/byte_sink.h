#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace inr {

// Receives a file's bytes in order, in pieces of any size. An error stops the writer, which returns that error.
using ByteSink = absl::FunctionRef<absl::Status(std::string_view)>;

}  // namespace inr
