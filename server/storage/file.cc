#include "server/storage/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "server/base/status.h"

namespace inr {

absl::StatusOr<File> File::Open(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (const int error = errno; descriptor < 0) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot open ", Quoted(path.filename().native())));
  }
  return File(descriptor);
}

File::File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status File::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) return absl::ErrnoToStatus(errno, "cannot write to the data folder");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() const {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot sync the data folder");
}

absl::Status CreateFolder(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) return absl::OkStatus();
  if (!path.has_filename() && path.has_parent_path()) return CreateFolder(path.parent_path());
  const std::filesystem::path parent = path.has_parent_path() ? path.parent_path() : ".";
  INR_RETURN_IF_ERROR(CreateFolder(parent));
  if (mkdir(path.c_str(), 0777) != 0) return absl::ErrnoToStatus(errno, "cannot create the folder");
  INR_ASSIGN_OR_RETURN(const File folder, File::Open(parent, O_RDONLY | O_DIRECTORY));
  return folder.Sync();
}

}  // namespace inr
