#include "server/storage/local_blob_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "absl/strings/strip.h"

#include "server/base/status.h"
#include "server/storage/file.h"

namespace inr {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartialSuffix = ".partial";

fs::path Partial(fs::path path) { return path += kPartialSuffix; }

bool IsKey(std::string_view name) {
  return name.size() == 2 * BlobStore::kKeyBytes && name.find_first_not_of("0123456789abcdef") == name.npos;
}

class MappedBlob final : public Blob {
 public:
  MappedBlob(void* address, size_t size) : address_(address), size_(size) {}
  ~MappedBlob() override {
    if (size_ > 0) munmap(address_, size_);
  }

  std::string_view bytes() const override { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_;
  size_t size_;
};

class FileWriter final : public BlobStore::Writer {
 public:
  FileWriter(File file, fs::path path, const File& folder)
      : file_(std::move(file)), path_(std::move(path)), folder_(folder) {}

  absl::Status Append(std::string_view bytes) override { return file_.Write(bytes); }

  absl::Status Commit() override {
    INR_RETURN_IF_ERROR(file_.Sync());
    if (std::rename(Partial(path_).c_str(), path_.c_str()) != 0) {
      return absl::ErrnoToStatus(errno, "cannot rename a stored file");
    }
    return folder_.Sync();
  }

 private:
  File file_;
  fs::path path_;
  const File& folder_;
};

class LocalBlobStore final : public BlobStore {
 public:
  LocalBlobStore(fs::path path, File folder) : path_(std::move(path)), folder_(std::move(folder)) {}

  absl::StatusOr<std::unique_ptr<Writer>> Create(std::string_view key) override {
    INR_ASSIGN_OR_RETURN(File file, File::Open(Partial(path_ / key), O_WRONLY | O_CREAT | O_EXCL));
    return std::make_unique<FileWriter>(std::move(file), path_ / key, folder_);
  }

  absl::StatusOr<std::unique_ptr<Blob>> Open(std::string_view key) override {
    INR_ASSIGN_OR_RETURN(const File file, File::Open(path_ / key, O_RDONLY));
    struct stat facts{};
    if (fstat(file.descriptor(), &facts) != 0) return absl::ErrnoToStatus(errno, "cannot measure a stored file");
    if (facts.st_size == 0) return std::make_unique<MappedBlob>(nullptr, 0);
    void* address = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map a stored file");
    return std::make_unique<MappedBlob>(address, facts.st_size);
  }

  absl::Status Remove(std::string_view key) override {
    for (const fs::path& path : {Partial(path_ / key), path_ / key}) {
      if (unlink(path.c_str()) != 0 && errno != ENOENT) {
        return absl::ErrnoToStatus(errno, "cannot remove a stored file");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    std::vector<std::string> keys;
    std::error_code error;
    for (fs::directory_iterator entry(path_, error); !error && entry != fs::end(entry); entry.increment(error)) {
      const std::string name = entry->path().filename();
      // Files that someone else put in the folder are left alone.
      if (const std::string_view key = absl::StripSuffix(name, kPartialSuffix); IsKey(key)) keys.emplace_back(key);
    }
    if (error) return absl::ErrnoToStatus(error.value(), "cannot list the stored files");
    return keys;
  }

 private:
  fs::path path_;
  File folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlobStore>> OpenLocalBlobStore(const fs::path& folder) {
  INR_RETURN_IF_ERROR(CreateFolder(folder));
  INR_ASSIGN_OR_RETURN(File opened, File::Open(folder, O_RDONLY | O_DIRECTORY));
  return std::make_unique<LocalBlobStore>(folder, std::move(opened));
}

}  // namespace inr
