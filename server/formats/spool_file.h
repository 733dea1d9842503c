#pragma once

#include <cstdio>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "server/base/byte_sink.h"

namespace inr {

// A nameless temporary file for the formats whose writers seek back. It is gone once closed, or if the process dies.
class SpoolFile {
 public:
  static absl::StatusOr<SpoolFile> Create();

  std::FILE* stream() const { return stream_.get(); }

  // Sends all that was written, through the stream or through its descriptor.
  absl::Status CopyTo(ByteSink sink) const;

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };

  explicit SpoolFile(std::FILE* stream) : stream_(stream) {}

  std::unique_ptr<std::FILE, Closer> stream_;
};

}  // namespace inr
