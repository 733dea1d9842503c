#include "client/cli/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"

#include "server/base/status.h"

namespace inr::cli {
namespace {

namespace fs = std::filesystem;

absl::Status FileError(std::string_view action, std::string_view path, int error = errno) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", Quoted(path)));
}

// Closes `stream`. Errors are reported as those of `path`.
absl::Status WriteAndClose(std::FILE* stream, const std::string& path,
                           absl::FunctionRef<absl::Status(ByteSink)> produce) {
  absl::Status status = produce([&](std::string_view bytes) {
    const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size();
    return written ? absl::OkStatus() : FileError("write", path);
  });
  if (std::fclose(stream) != 0) status.Update(FileError("write", path));
  return status;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::FILE* stream = std::fopen(path.c_str(), "rb");
  if (stream == nullptr) return FileError("read", path);
  const absl::Cleanup close = [stream] { std::fclose(stream); };
  std::string bytes;
  std::error_code no_size;
  if (const uintmax_t size_bytes = fs::file_size(path, no_size); !no_size) bytes.reserve(size_bytes);
  char piece[1 << 16];
  while (const size_t count = std::fread(piece, 1, sizeof(piece), stream)) bytes.append(piece, count);
  if (std::ferror(stream) != 0) return FileError("read", path);
  return bytes;
}

absl::Status WriteStandardOutput(std::string_view text) {
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

absl::Status WriteFile(const std::string& path, absl::FunctionRef<absl::Status(ByteSink)> produce) {
  std::error_code error;
  const fs::file_status existing = fs::status(path, error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    std::FILE* stream = std::fopen(path.c_str(), "wb");
    return stream == nullptr ? FileError("write", path) : WriteAndClose(stream, path, produce);
  }

  // A symbolic link stays, and the file behind it is replaced.
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) return FileError("write", path, error.value());
  const fs::path partial = target.parent_path() / absl::StrCat(".inr-", getpid(), "-", absl::GetCurrentTimeNanos());
  std::FILE* stream = std::fopen(partial.c_str(), "wbx");
  if (stream == nullptr) return FileError("write", path);
  const absl::Cleanup remove_partial = [&] { fs::remove(partial, error); };
  if (fs::exists(existing)) fs::permissions(partial, existing.permissions(), error);
  INR_RETURN_IF_ERROR(WriteAndClose(stream, path, produce));
  return std::rename(partial.c_str(), target.c_str()) == 0 ? absl::OkStatus() : FileError("write", path);
}

absl::Status WriteFile(const std::string& path, std::string_view content) {
  return WriteFile(path, [content](ByteSink sink) { return sink(content); });
}

}  // namespace inr::cli
