#include "server/storage/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <utility>

#include "server/base/status.h"
#include "server/storage/local_blob_store.h"
#include "server/storage/sqlite_database.h"

namespace inr {

absl::StatusOr<std::unique_ptr<DataFolder>> DataFolder::Open(const std::filesystem::path& path) {
  INR_RETURN_IF_ERROR(CreateFolder(path));
  // The kernel drops the lock when its process ends, however that happens.
  INR_ASSIGN_OR_RETURN(File lock, File::Open(path / "lock", O_RDWR | O_CREAT));
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? absl::FailedPreconditionError("the folder is in use by another server")
                                : absl::ErrnoToStatus(errno, "cannot lock the folder");
  }
  INR_ASSIGN_OR_RETURN(auto database, OpenSqliteDatabase(path / "inr.sqlite"));
  INR_ASSIGN_OR_RETURN(auto blob_store, OpenLocalBlobStore(path / "blobs"));
  return std::unique_ptr<DataFolder>(new DataFolder(std::move(lock), std::move(database), std::move(blob_store)));
}

DataFolder::DataFolder(File lock, std::unique_ptr<Database> database, std::unique_ptr<BlobStore> blob_store)
    : lock_(std::move(lock)),
      database_(std::move(database)),
      blob_store_(std::move(blob_store)),
      store_(*database_, *blob_store_) {}

}  // namespace inr
