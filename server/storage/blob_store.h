#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace inr {

// A stored file's content. It stays readable after the file is removed.
class Blob {
 public:
  virtual ~Blob() = default;
  virtual std::string_view bytes() const = 0;
};

// Keeps files that never change, each under a key that is used once. Thread-safe. Digests and reference counts are the
// business of Blobs, which is the only caller.
class BlobStore {
 public:
  // A key is this many bytes, in lower-case hexadecimal.
  static constexpr int kKeyBytes = 16;

  class Writer {
   public:
    virtual ~Writer() = default;
    virtual absl::Status Append(std::string_view bytes) = 0;
    // Makes the whole file appear at once. On OK it survives a power cut.
    virtual absl::Status Commit() = 0;
  };

  virtual ~BlobStore() = default;

  virtual absl::StatusOr<std::unique_ptr<Writer>> Create(std::string_view key) = 0;
  // NOT_FOUND unless the file was committed.
  virtual absl::StatusOr<std::unique_ptr<Blob>> Open(std::string_view key) = 0;
  // Removes the file, committed or not. OK if there is none.
  virtual absl::Status Remove(std::string_view key) = 0;
  // The keys of all files, committed or not.
  virtual absl::StatusOr<std::vector<std::string>> List() = 0;
};

}  // namespace inr
