#include "server/formats/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <glib.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/spool_file.h"

namespace inr {
namespace {

constexpr size_t kMaxPathBytes = 1024;
// Pictures hardly compress, so only a small archive may grow by much.
constexpr int64_t kFreeInflatedBytes = int64_t{1} << 30;
constexpr int64_t kMaxInflation = 8;

bool IsJunk(std::string_view path) {
  return FileNameOf(path).starts_with('.') || path.starts_with("__MACOSX/") || path.find("/__MACOSX/") != path.npos;
}

// Where an entry's bytes are: in the archive itself, or in the spool.
struct Extent {
  bool spooled = false;
  int64_t offset = 0;
  int64_t size = 0;
};

class Unpacker {
 public:
  Unpacker(std::string_view file, absl::FunctionRef<absl::Status()> check_active)
      : file_(file),
        check_active_(check_active),
        most_bytes_(std::min(limits::kArchiveBytes, kFreeInflatedBytes + kMaxInflation * std::ssize(file))) {}

  absl::Status Run() {
    // libarchive gives names in the thread's character set.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const absl::Cleanup restore = [previous = uselocale(utf8)] { uselocale(previous); };
    if (ArchiveFormat(file_) == "zip") {
      archive_read_support_format_zip_seekable(reader_.get());
    } else {
      archive_read_support_format_tar(reader_.get());
      if (file_.starts_with("\x1f\x8b")) archive_read_append_filter(reader_.get(), ARCHIVE_FILTER_GZIP);
    }
    if (archive_read_open_memory(reader_.get(), file_.data(), file_.size()) != ARCHIVE_OK) return Broken();
    for (int count = 0;; ++count) {
      archive_entry* entry = nullptr;
      const int result = archive_read_next_header(reader_.get(), &entry);
      if (result == ARCHIVE_EOF) return absl::OkStatus();
      if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return Broken();
      if (count == limits::kArchiveEntries) return Invalid("the archive has more than ", count, " entries");
      const char* name = archive_entry_pathname(entry);
      if (name == nullptr) return Invalid("the name of the archive's entry ", count, " cannot be read");
      INR_RETURN_IF_ERROR(Annotate(Add(name, entry), Quoted(name)));
    }
  }

  const std::map<std::string, Extent>& extents() const { return extents_; }

  absl::StatusOr<std::shared_ptr<const char>> MapSpool() const {
    if (!spool_ || spooled_bytes_ == 0) return nullptr;
    return spool_->Map(spooled_bytes_);
  }

 private:
  absl::Status Broken() const {
    const char* cause = archive_error_string(reader_.get());
    return Invalid("the archive is broken or truncated", cause == nullptr ? "" : ": " + Quoted(cause));
  }

  absl::Status Add(std::string_view name, archive_entry* entry) {
    if (name.size() > kMaxPathBytes) return Invalid("the path has more than ", kMaxPathBytes, " bytes");
    std::string path = NormalPath(name);
    if (path.starts_with('/') || path.starts_with("../")) return Invalid("the path leads out of the archive");
    if (archive_entry_is_encrypted(entry) != 0) return Invalid("the archive is encrypted");
    // Also of what is left out, since skipping would inflate it uncounted.
    INR_ASSIGN_OR_RETURN(Extent extent, ReadData());
    if (archive_entry_filetype(entry) == AE_IFDIR || name.ends_with('\\') || IsJunk(path)) return absl::OkStatus();
    if (const char* target = archive_entry_hardlink(entry)) {
      const auto found = extents_.find(NormalPath(target));
      if (found == extents_.end()) return Invalid("it is a link to a file that is not in the archive");
      extent = found->second;
    } else if (archive_entry_filetype(entry) != AE_IFREG) {
      return Invalid("it is a link or a device; archive the file itself, as `tar -h` does");
    }
    if (!extents_.emplace(std::move(path), extent).second) return Invalid("it is in the archive twice");
    return absl::OkStatus();
  }

  absl::StatusOr<Extent> ReadData() {
    Extent extent;
    while (true) {
      INR_RETURN_IF_ERROR(check_active_());
      const void* data = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int result = archive_read_data_block(reader_.get(), &data, &size, &offset);
      if (result == ARCHIVE_EOF) return extent;
      if (result != ARCHIVE_OK) return Broken();
      if (size == 0) continue;
      if (offset != extent.size) return Invalid("it is a sparse file, which is not supported");
      INR_RETURN_IF_ERROR(Append({static_cast<const char*>(data), size}, extent));
    }
  }

  absl::Status Append(std::string_view block, Extent& extent) {
    total_bytes_ += std::ssize(block);
    if (total_bytes_ > most_bytes_) return Invalid("the archive inflates to more than ", most_bytes_, " bytes");
    const uintptr_t at = reinterpret_cast<uintptr_t>(block.data()) - reinterpret_cast<uintptr_t>(file_.data());
    if (!extent.spooled && at < file_.size() && (extent.size == 0 || std::cmp_equal(at, extent.offset + extent.size))) {
      extent.offset = static_cast<int64_t>(at) - extent.size;
    } else {
      if (!extent.spooled) {
        const std::string_view so_far = file_.substr(extent.offset, extent.size);
        extent = {.spooled = true, .offset = spooled_bytes_, .size = extent.size};
        INR_RETURN_IF_ERROR(Spool(so_far));
      }
      INR_RETURN_IF_ERROR(Spool(block));
    }
    extent.size += std::ssize(block);
    return absl::OkStatus();
  }

  absl::Status Spool(std::string_view bytes) {
    if (!spool_) {
      INR_ASSIGN_OR_RETURN(spool_, SpoolFile::Create());
    }
    if (std::fwrite(bytes.data(), 1, bytes.size(), spool_->stream()) != bytes.size())
      return absl::ErrnoToStatus(errno, "cannot write a temporary file");
    spooled_bytes_ += std::ssize(bytes);
    return absl::OkStatus();
  }

  std::string_view file_;
  absl::FunctionRef<absl::Status()> check_active_;
  int64_t most_bytes_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  std::map<std::string, Extent> extents_;
  std::optional<SpoolFile> spool_;
  int64_t spooled_bytes_ = 0;
  int64_t total_bytes_ = 0;
};

std::string Prefix(std::string_view folder) { return absl::StrCat(folder, folder.empty() ? "" : "/"); }

}  // namespace

std::string_view ArchiveFormat(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr size_t kTarMagicOffset = 257;
  if (file.starts_with("PK\x03\x04") || file.starts_with("PK\x05\x06")) return "zip";
  const std::string_view magic = file.substr(std::min(kTarMagicOffset, file.size()));
  const bool tar = magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv);
  return tar || file.starts_with("\x1f\x8b\x08") ? "tar" : "";
}

std::string NormalPath(std::string_view path) {
  const std::unique_ptr<char, void (*)(void*)> valid(g_utf8_make_valid(std::string(path).c_str(), -1), g_free);
  const std::string normal = std::filesystem::path(absl::StrReplaceAll(valid.get(), {{"\\", "/"}})).lexically_normal();
  return normal == "." ? "" : std::string(absl::StripSuffix(normal, "/"));
}

std::string JoinPath(std::string_view folder, std::string_view path) {
  return NormalPath(absl::StrCat(Prefix(folder), path));
}

std::string_view FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == path.npos ? 0 : slash);
}

std::string_view FileNameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

absl::StatusOr<Archive> Archive::Open(std::string_view file, absl::FunctionRef<absl::Status()> check_active) {
  if (ArchiveFormat(file).empty()) return Invalid("the file is not a zip, tar or tar.gz archive");
  Unpacker unpacker(file, check_active);
  INR_RETURN_IF_ERROR(unpacker.Run());
  Archive result;
  INR_ASSIGN_OR_RETURN(result.inflated_, unpacker.MapSpool());
  for (const auto& [path, extent] : unpacker.extents()) {
    const char* base = extent.spooled ? result.inflated_.get() : file.data();
    result.files_.emplace(path, std::string_view(base + extent.offset, extent.size));
    result.by_lower_case_.emplace(absl::AsciiStrToLower(path), path);
  }
  return result;
}

std::optional<std::string> Archive::Find(std::string_view path) const {
  if (Has(path)) return std::string(path);
  const auto found = by_lower_case_.find(absl::AsciiStrToLower(path));
  return found == by_lower_case_.end() ? std::nullopt : std::optional(found->second);
}

bool Archive::HasFolder(std::string_view folder) const {
  const std::string prefix = absl::AsciiStrToLower(Prefix(folder));
  const auto next = by_lower_case_.lower_bound(prefix);
  return next != by_lower_case_.end() && next->first.starts_with(prefix);
}

std::vector<std::string> Archive::List(std::string_view folder) const {
  const std::string prefix = Prefix(folder);
  std::vector<std::string> paths;
  for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix); ++file) {
    if (FolderOf(file->first) == folder) paths.push_back(file->first);
  }
  return paths;
}

}  // namespace inr
