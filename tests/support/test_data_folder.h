// Helpers for tests of what keeps its state in a data folder.
#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/log/absl_check.h"
#include "gtest/gtest.h"

#include "server/storage/blobs.h"
#include "server/storage/random_id.h"
#include "tests/support/status_testing.h"

namespace inr {

inline std::unique_ptr<Draft> SyncedDraft(Blobs& blobs, std::string_view content) {
  std::unique_ptr<Draft> draft = Must(blobs.Write([&](ByteSink sink) { return sink(content); }));
  ABSL_CHECK_OK(draft->Sync());
  return draft;
}

// A place for a data folder, which goes with this object, and a look at it from outside.
class TestDataFolder {
 public:
  ~TestDataFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::vector<std::filesystem::path> BlobPaths() const {
    return {std::filesystem::directory_iterator(path_ / "blobs"), std::filesystem::directory_iterator()};
  }

  std::vector<std::string> BlobContents() const {
    std::vector<std::string> contents;
    for (const std::filesystem::path& path : BlobPaths()) contents.push_back(ContentOf(path));
    return contents;
  }

  // Changes the first byte of the stored file with this content.
  void Damage(std::string_view content) const {
    for (const std::filesystem::path& path : BlobPaths()) {
      if (ContentOf(path) != content) continue;
      std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).put(static_cast<char>(~content[0]));
      return;
    }
    ADD_FAILURE() << "no stored file has the content to be damaged";
  }

 private:
  static std::string ContentOf(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
  }

  std::filesystem::path path_ = std::filesystem::path(testing::TempDir()) / ("inr-test-" + RandomId());
};

}  // namespace inr
