#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/signal.pb.h"

#include "server/storage/blobs.h"
#include "server/storage/database.h"
#include "server/storage/paging.h"

namespace inr {

// Records that each describe one stored file: v1::Signal by its id, or v1::Model by its name. Thread-safe. An unknown
// id is NOT_FOUND.
template <typename Record>
class Catalog {
 public:
  struct Entry {
    Record record;
    std::string sha256;
    std::unique_ptr<Blob> file;
  };

  Catalog(Database& database, Blobs& blobs) : database_(database), blobs_(blobs) {}

  // Stores `record` with the synced `file`, in place of any with the same id.
  absl::Status Put(Transaction& transaction, const Record& record, Draft& file);
  absl::StatusOr<bool> Contains(Transaction& transaction, std::string_view id);

  absl::StatusOr<Record> Get(std::string_view id);
  // The record with its file. DATA_LOSS if the file is damaged.
  absl::StatusOr<Entry> Open(std::string_view id);
  absl::StatusOr<Page<Record>> List(const PageRequest& request);
  absl::Status Delete(std::string_view id);
  absl::Status DeleteExpired(absl::Time now);

  // Reports the id of each record that is deleted or replaced, before anyone can see that it was.
  Subscription OnRemoval(Listeners::Callback callback);

 private:
  // The record, and the digest of its file.
  absl::StatusOr<Row> Find(Transaction& transaction, std::string_view id);
  // Returns how many rows met `condition`, in which `argument` is $1.
  absl::StatusOr<size_t> Remove(Transaction& transaction, std::string_view condition, SqlParameter argument);

  Database& database_;
  Blobs& blobs_;
};

extern template class Catalog<v1::Signal>;
extern template class Catalog<v1::Model>;

}  // namespace inr
