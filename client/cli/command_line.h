#pragma once

#include "absl/status/statusor.h"

#include "client/cli/arguments.h"
#include "client/cli/commands.h"

namespace inr::cli {

// Fills `arguments`, whose `server` holds the default, and returns the command to run. Returns null after it has
// printed the help or the version.
absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv, Arguments& arguments);

}  // namespace inr::cli
