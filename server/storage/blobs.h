#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

#include "server/base/byte_sink.h"
#include "server/storage/blob_store.h"
#include "server/storage/database.h"

namespace inr {

class Draft;

// Stored files, named by the SHA-256 digest of their content and counted by reference. Thread-safe.
//
// The database maps each digest to a key in the blob store. Every write gets a key of its own, so removing the last
// copy of some content can never take with it a copy that is being added.
class Blobs {
 public:
  Blobs(Database& database, BlobStore& store) : database_(database), store_(store) {}

  // Streams what `produce` writes into a new file, which nothing refers to yet.
  absl::StatusOr<std::unique_ptr<Draft>> Write(absl::FunctionRef<absl::Status(ByteSink)> produce);

  // Adds a reference to the content of a synced draft. An older copy gives way to it, which repairs a damaged one.
  // Call it after the checks that may fail the transaction: from here on only a sweep removes an unused draft.
  absl::Status Adopt(Transaction& transaction, Draft& draft);
  // Adds a reference to stored content. NOT_FOUND if there is none.
  absl::Status Retain(Transaction& transaction, std::string_view sha256);
  // Drops a reference, and with the last one the file. An empty `sha256` is ignored.
  absl::Status Release(Transaction& transaction, std::string_view sha256);

  // Reads the blob whose digest `find` looks up, asking again if it is removed in between. DATA_LOSS if the file is
  // missing or does not match its digest.
  absl::StatusOr<std::unique_ptr<Blob>> Read(absl::FunctionRef<absl::StatusOr<std::string>(Transaction&)> find);

  // Removes the files that neither the database nor a draft of this process knows: those that a crash left behind.
  absl::Status SweepOrphans();

 private:
  friend class Draft;

  bool IsDraft(std::string_view key);
  void Discard(std::string_view key);

  Database& database_;
  BlobStore& store_;
  absl::Mutex mutex_;
  absl::flat_hash_set<std::string> draft_keys_ ABSL_GUARDED_BY(mutex_);
};

// A file that is written but not yet referred to. Unless Blobs::Adopt takes it, it goes when the draft does.
class Draft {
 public:
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::string& sha256() const { return sha256_; }
  int64_t size_bytes() const { return size_bytes_; }

  // Waits until the file is on disk. Call once.
  absl::Status Sync();
  // The content, after Sync.
  absl::StatusOr<std::unique_ptr<Blob>> Open() const { return blobs_.store_.Open(key_); }

 private:
  friend class Blobs;

  explicit Draft(Blobs& blobs);

  Blobs& blobs_;
  std::string key_;
  std::unique_ptr<BlobStore::Writer> writer_;  // Null once synced.
  std::string sha256_;
  int64_t size_bytes_ = 0;
  bool adopted_ = false;
};

}  // namespace inr
