#pragma once

#include <cstdio>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/byte_sink.h"

namespace inr {

// A nameless temporary file, for writers that seek back and for what is too large to hold. It is gone once closed and
// unmapped, or if the process dies.
class SpoolFile {
 public:
  static absl::StatusOr<SpoolFile> Create();

  std::FILE* stream() const { return stream_.get(); }

  // Sends all that was written, through the stream or through its descriptor.
  absl::Status CopyTo(ByteSink sink) const;

  // The first `size_bytes` of what was written, which must be more than none.
  absl::StatusOr<std::shared_ptr<const char>> Map(size_t size_bytes) const;

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };

  explicit SpoolFile(std::FILE* stream) : stream_(stream) {}

  std::unique_ptr<std::FILE, Closer> stream_;
};

}  // namespace inr
