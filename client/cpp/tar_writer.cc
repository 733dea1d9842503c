#include "client/cpp/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <string_view>

#include "absl/strings/string_view.h"

#include "server/base/status.h"

namespace inr::client {

TarWriter::TarWriter(ByteSink sink, Compression compression) : sink_(sink), archive_(archive_write_new()) {
  const auto write = [](archive*, void* self, const void* bytes, size_t count) -> la_ssize_t {
    TarWriter& writer = *static_cast<TarWriter*>(self);
    if (writer.status_.ok()) writer.status_ = writer.sink_({static_cast<const char*>(bytes), count});
    return writer.status_.ok() ? static_cast<la_ssize_t>(count) : -1;
  };
  // GNU's format keeps a name of any length as the bytes that it is, whatever the locale.
  Check(archive_write_set_format_gnutar(archive_) == ARCHIVE_OK &&
        (compression == Compression::kNone || archive_write_add_filter_gzip(archive_) == ARCHIVE_OK) &&
        archive_write_set_bytes_per_block(archive_, 0) == ARCHIVE_OK &&
        archive_write_open(archive_, this, nullptr, write, nullptr) == ARCHIVE_OK)
      .IgnoreError();
}

TarWriter::~TarWriter() {
  status_.Update(absl::CancelledError());  // An unfinished archive gets no end.
  archive_write_free(archive_);
}

absl::Status TarWriter::Add(const std::string& name, int64_t size_bytes,
                            absl::FunctionRef<absl::Status(ByteSink)> produce) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_copy_pathname(entry.get(), name.c_str());
  archive_entry_set_size(entry.get(), size_bytes);
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  INR_RETURN_IF_ERROR(Check(archive_write_header(archive_, entry.get()) >= ARCHIVE_WARN));
  INR_RETURN_IF_ERROR(produce([&](std::string_view bytes) {
    size_bytes -= std::ssize(bytes);
    return Check(archive_write_data(archive_, bytes.data(), bytes.size()) >= 0);
  }));
  return size_bytes == 0 ? absl::OkStatus() : absl::AbortedError(Quoted(name) + " changed while it was read");
}

absl::Status TarWriter::Finish() { return Check(archive_write_close(archive_) == ARCHIVE_OK); }

absl::Status TarWriter::Check(bool succeeded) {
  if (!succeeded) {
    status_.Update(absl::InternalError(
        absl::StrCat("cannot make an archive: ", absl::NullSafeStringView(archive_error_string(archive_)))));
  }
  return status_;
}

}  // namespace inr::client
