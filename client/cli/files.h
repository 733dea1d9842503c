#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/byte_sink.h"

namespace inr::cli {

// Reads a file or a pipe to its end.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Fails if the text does not arrive.
absl::Status WriteStandardOutput(std::string_view text);

// Replaces the file at `path` with what `produce` writes, or leaves it untouched if anything fails. A path that cannot
// be written fails before `produce` is called. A device or a pipe is written directly.
absl::Status WriteFile(const std::string& path, absl::FunctionRef<absl::Status(ByteSink)> produce);
absl::Status WriteFile(const std::string& path, std::string_view content);

}  // namespace inr::cli
