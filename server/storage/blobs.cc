#include "server/storage/blobs.h"

#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/log/absl_log.h"

#include "server/base/sha256.h"
#include "server/base/status.h"
#include "server/storage/random_id.h"

namespace inr {
namespace {

// Empty if the content is not stored.
absl::StatusOr<std::string> KeyOf(Transaction& transaction, std::string_view sha256) {
  INR_ASSIGN_OR_RETURN(const std::vector<Row> rows,
                       transaction.Query("SELECT store_key FROM blobs WHERE sha256 = $1", {sha256}));
  return rows.empty() ? std::string() : rows.front().Text(0);
}

}  // namespace

Draft::Draft(Blobs& blobs) : blobs_(blobs), key_(RandomId(BlobStore::kKeyBytes)) {
  const absl::MutexLock lock(blobs_.mutex_);
  blobs_.draft_keys_.insert(key_);
}

Draft::~Draft() {
  writer_.reset();
  if (!adopted_) blobs_.Discard(key_);
  const absl::MutexLock lock(blobs_.mutex_);
  blobs_.draft_keys_.erase(key_);
}

absl::Status Draft::Sync() {
  INR_RETURN_IF_ERROR(writer_->Commit());
  writer_.reset();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Draft>> Blobs::Write(absl::FunctionRef<absl::Status(ByteSink)> produce) {
  std::unique_ptr<Draft> draft(new Draft(*this));
  INR_ASSIGN_OR_RETURN(draft->writer_, store_.Create(draft->key_));
  Sha256 digest;
  INR_RETURN_IF_ERROR(produce([&](std::string_view bytes) {
    digest.Update(bytes);
    draft->size_bytes_ += std::ssize(bytes);
    return draft->writer_->Append(bytes);
  }));
  draft->sha256_ = digest.Finish();
  return draft;
}

absl::Status Blobs::Adopt(Transaction& transaction, Draft& draft) {
  ABSL_CHECK(draft.writer_ == nullptr) << "a row may refer only to a file that is on disk";
  // A commit that reports failure may still have happened, so the draft must no longer remove its file.
  draft.adopted_ = true;
  INR_ASSIGN_OR_RETURN(std::string old_key, KeyOf(transaction, draft.sha256_));
  if (!old_key.empty() && old_key != draft.key_) {
    transaction.AfterCommit([this, key = std::move(old_key)] { Discard(key); });
  }
  return transaction.Execute(
      "INSERT INTO blobs (sha256, store_key, reference_count) VALUES ($1, $2, 1) "
      "ON CONFLICT (sha256) DO UPDATE SET store_key = $2, reference_count = blobs.reference_count + 1",
      {draft.sha256_, draft.key_});
}

absl::Status Blobs::Retain(Transaction& transaction, std::string_view sha256) {
  INR_ASSIGN_OR_RETURN(
      const std::vector<Row> rows,
      transaction.Query("UPDATE blobs SET reference_count = reference_count + 1 WHERE sha256 = $1 RETURNING 1",
                        {sha256}));
  return rows.empty() ? absl::NotFoundError("the file has been deleted") : absl::OkStatus();
}

absl::Status Blobs::Release(Transaction& transaction, std::string_view sha256) {
  if (sha256.empty()) return absl::OkStatus();
  INR_RETURN_IF_ERROR(
      transaction.Execute("UPDATE blobs SET reference_count = reference_count - 1 WHERE sha256 = $1", {sha256}));
  INR_ASSIGN_OR_RETURN(
      const std::vector<Row> unused,
      transaction.Query("DELETE FROM blobs WHERE sha256 = $1 AND reference_count = 0 RETURNING store_key", {sha256}));
  for (const Row& row : unused) transaction.AfterCommit([this, key = row.Text(0)] { Discard(key); });
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Blob>> Blobs::Read(absl::FunctionRef<absl::StatusOr<std::string>(Transaction&)> find) {
  std::string missing_key;
  while (true) {
    std::string sha256;
    INR_ASSIGN_OR_RETURN(const std::string key,
                         database_.Read([&](Transaction& transaction) -> absl::StatusOr<std::string> {
                           INR_ASSIGN_OR_RETURN(sha256, find(transaction));
                           return KeyOf(transaction, sha256);
                         }));
    if (key.empty() || key == missing_key) {
      return absl::DataLossError(absl::StrCat("stored file ", Quoted(key), " is missing"));
    }
    absl::StatusOr<std::unique_ptr<Blob>> blob = store_.Open(key);
    if (blob.ok() && Sha256::Of((*blob)->bytes()) != sha256) {
      return absl::DataLossError(absl::StrCat("stored file ", Quoted(key), " is damaged: its digest has changed"));
    }
    if (!absl::IsNotFound(blob.status())) return blob;
    missing_key = key;
  }
}

absl::Status Blobs::SweepOrphans() {
  INR_ASSIGN_OR_RETURN(const std::vector<std::string> keys, store_.List());
  for (const std::string& key : keys) {
    // Drafts first: a key stops being a draft only after the transaction that adopts it.
    if (IsDraft(key)) continue;
    INR_ASSIGN_OR_RETURN(const std::vector<Row> rows, database_.Read([&](Transaction& transaction) {
      return transaction.Query("SELECT 1 FROM blobs WHERE store_key = $1", {key});
    }));
    if (rows.empty()) Discard(key);
  }
  return absl::OkStatus();
}

bool Blobs::IsDraft(std::string_view key) {
  const absl::MutexLock lock(mutex_);
  return draft_keys_.contains(key);
}

void Blobs::Discard(std::string_view key) {
  const absl::Status status = store_.Remove(key);
  ABSL_LOG_IF(WARNING, !status.ok()) << "stored file " << key << " is left for the next sweep: " << status.message();
}

}  // namespace inr
