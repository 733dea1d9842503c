#include "server/formats/spool_file.h"

#include <sys/mman.h>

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

absl::StatusOr<std::shared_ptr<const char>> SpoolFile::Map(size_t size_bytes) const {
  if (std::fflush(stream()) != 0) return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  void* address = mmap(nullptr, size_bytes, PROT_READ, MAP_PRIVATE, fileno(stream()), 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map a temporary file");
  return std::shared_ptr<const char>(static_cast<const char*>(address),
                                     [=](const char* /*bytes*/) { munmap(address, size_bytes); });
}

}  // namespace inr
