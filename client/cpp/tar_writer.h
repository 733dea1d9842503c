// Private to the library.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "server/base/byte_sink.h"

struct archive;

namespace inr::client {

// Writes a tar with no times or owners.
class TarWriter {
 public:
  enum class Compression : uint8_t { kNone, kGzip };

  TarWriter(ByteSink sink, Compression compression);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter();

  // `produce` writes the entry's bytes.
  absl::Status Add(const std::string& name, int64_t size_bytes, absl::FunctionRef<absl::Status(ByteSink)> produce);
  absl::Status Finish();

 private:
  // The first error: the sink's, or else libarchive's if `succeeded` is false.
  absl::Status Check(bool succeeded);

  ByteSink sink_;
  absl::Status status_;
  archive* archive_;
};

}  // namespace inr::client
