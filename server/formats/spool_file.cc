#include "server/formats/spool_file.h"

#include <cerrno>
#include <string>

#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr {

absl::StatusOr<SpoolFile> SpoolFile::Create() {
  std::FILE* stream = std::tmpfile();
  if (stream == nullptr) return absl::ErrnoToStatus(errno, "cannot create a temporary file");
  return SpoolFile(stream);
}

absl::Status SpoolFile::CopyTo(ByteSink sink) const {
  if (std::fseek(stream(), 0, SEEK_SET) != 0) return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  std::string chunk(limits::kChunkBytes, '\0');
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream())) {
    INR_RETURN_IF_ERROR(sink({chunk.data(), count}));
  }
  return std::ferror(stream()) == 0 ? absl::OkStatus() : absl::InternalError("cannot use a temporary file");
}

}  // namespace inr
