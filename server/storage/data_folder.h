#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

#include "server/storage/blob_store.h"
#include "server/storage/database.h"
#include "server/storage/file.h"
#include "server/storage/store.h"

namespace inr {

// A store on SQLite and local files, which one server has to itself.
class DataFolder {
 public:
  // Creates the folder if need be. FAILED_PRECONDITION if it is in use. Success proves that whoever had it is gone.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Open(const std::filesystem::path& path);

  Store& store() { return store_; }

 private:
  DataFolder(File lock, std::unique_ptr<Database> database, std::unique_ptr<BlobStore> blob_store);

  File lock_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<BlobStore> blob_store_;
  Store store_;
};

}  // namespace inr
