#include "client/cli/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <system_error>

#include "absl/time/clock.h"

#include "client/cpp/local_files.h"
#include "server/base/append_to.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(std::string_view path, int error = errno) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", Quoted(path)));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::string bytes;
  std::error_code no_size;
  if (const uintmax_t size_bytes = fs::file_size(path, no_size); !no_size) bytes.reserve(size_bytes);
  INR_RETURN_IF_ERROR(client::ReadInPieces(path, AppendTo(bytes)));
  return bytes;
}

absl::Status WriteStandardOutput(std::string_view text) {
  std::cout << text << std::flush;
  return std::cout ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!partial_.empty()) std::remove(partial_.c_str());
}

absl::Status OutputFile::Open() {
  std::error_code error;
  const fs::file_status existing = fs::status(path_, error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    stream_ = std::fopen(path_.c_str(), "wb");
    return stream_ == nullptr ? CannotWrite(path_) : absl::OkStatus();
  }

  // A symbolic link stays, and the file behind it is replaced.
  target_ = fs::weakly_canonical(path_, error);
  if (error) return CannotWrite(path_, error.value());
  partial_ = target_.parent_path() / absl::StrCat(".inr-", getpid(), "-", absl::GetCurrentTimeNanos());
  stream_ = std::fopen(partial_.c_str(), "wbx");
  if (stream_ == nullptr) return CannotWrite(path_);
  if (fs::exists(existing)) fs::permissions(partial_, existing.permissions(), error);
  return absl::OkStatus();
}

absl::Status OutputFile::Append(std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size() ? absl::OkStatus() : CannotWrite(path_);
}

absl::Status OutputFile::Commit() {
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) return CannotWrite(path_);
  if (!partial_.empty() && std::rename(partial_.c_str(), target_.c_str()) != 0) return CannotWrite(path_);
  partial_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, absl::FunctionRef<absl::Status(ByteSink)> produce) {
  OutputFile file(path);
  INR_RETURN_IF_ERROR(file.Open());
  INR_RETURN_IF_ERROR(produce([&](std::string_view bytes) { return file.Append(bytes); }));
  return file.Commit();
}

absl::Status WriteFile(const std::string& path, std::string_view content) {
  return WriteFile(path, [content](ByteSink sink) { return sink(content); });
}

}  // namespace inr::cli
