#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/byte_sink.h"

namespace inr::cli {

// Reads a file or a pipe to its end.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Fails if the text does not arrive.
absl::Status WriteStandardOutput(std::string_view text);

// Replaces the file at a path on Commit, and otherwise leaves it untouched. A device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // In this order, and each only if all before have succeeded.
  absl::Status Open();
  absl::Status Append(std::string_view bytes);
  absl::Status Commit();

 private:
  std::string path_;
  std::filesystem::path target_;
  std::filesystem::path partial_;  // Empty if the path is written directly.
  std::FILE* stream_ = nullptr;
};

// An OutputFile of what `produce` writes. A path that cannot be written fails before that is called.
absl::Status WriteFile(const std::string& path, absl::FunctionRef<absl::Status(ByteSink)> produce);
absl::Status WriteFile(const std::string& path, std::string_view content);

}  // namespace inr::cli
