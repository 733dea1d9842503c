#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace inr {

// An open file or folder. A full disk is RESOURCE_EXHAUSTED, and a missing file NOT_FOUND.
class File {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags);

  File(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }

  absl::Status Write(std::string_view bytes) const;
  absl::Status Sync() const;

 private:
  explicit File(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

// Creates `path` and the folders above it, so that they survive a power cut.
absl::Status CreateFolder(const std::filesystem::path& path);

}  // namespace inr
