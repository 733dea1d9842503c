// Archives made in memory. Link PkgConfig::archive.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <map>
#include <string>

#include "absl/log/absl_check.h"

namespace inr {

// By path. Content that begins with "->" makes a symbolic link, and with "=>" a hard one.
using Files = std::map<std::string, std::string>;

// `extension` is ".tar", ".tar.gz" or ".zip", and `options` are libarchive's.
inline std::string Archived(const Files& files, const char* extension = ".tar", const char* options = "") {
  std::string bytes;
  archive* writer = archive_write_new();
  ABSL_CHECK_EQ(archive_write_set_format_filter_by_ext(writer, extension), ARCHIVE_OK);
  ABSL_CHECK_EQ(archive_write_set_options(writer, options), ARCHIVE_OK);
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](archive* /*writer*/, void* text, const void* data, size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_open(writer, &bytes, nullptr, append, nullptr);
  for (const auto& [path, content] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, path.c_str());
    archive_entry_set_mode(entry, (content.starts_with("->") ? AE_IFLNK : AE_IFREG) | 0644);
    archive_entry_set_size(entry, std::ssize(content));
    if (content.starts_with("->")) archive_entry_set_symlink(entry, &content[2]);
    if (content.starts_with("=>")) archive_entry_set_hardlink(entry, &content[2]);
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes;
}

}  // namespace inr
