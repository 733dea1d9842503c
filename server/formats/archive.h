// The files in a zip, tar or tar.gz. Their paths are only ever keys: nothing is opened or written by them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace inr {

// "zip", "tar" or empty, by the first bytes. Anything in gzip counts as a tar.
std::string_view ArchiveFormat(std::string_view file);

// Valid UTF-8 with forward slashes, and with no "." or inner ".." parts. The top folder is "".
std::string NormalPath(std::string_view path);
std::string JoinPath(std::string_view folder, std::string_view path);
std::string_view FolderOf(std::string_view path);
std::string_view FileNameOf(std::string_view path);

class Archive {
 public:
  using Files = std::map<std::string, std::string_view, std::less<>>;

  // `file` must outlive the archive. Stored entries are read where they lie, and the others are inflated into one
  // nameless temporary file. Hidden files and macOS's resource forks are left out.
  static absl::StatusOr<Archive> Open(std::string_view file, absl::FunctionRef<absl::Status()> check_active);

  // By normal path.
  const Files& files() const { return files_; }
  bool Has(std::string_view path) const { return files_.contains(path); }
  // Of a file that it has.
  std::string_view Read(std::string_view path) const { return files_.find(path)->second; }

  // The file at `path`, or else one whose path differs only in case.
  std::optional<std::string> Find(std::string_view path) const;
  bool HasFolder(std::string_view folder) const;
  // The paths of the files directly in `folder`, in order.
  std::vector<std::string> List(std::string_view folder) const;

 private:
  Files files_;
  std::map<std::string, std::string, std::less<>> by_lower_case_;
  std::shared_ptr<const char> inflated_;
};

}  // namespace inr
