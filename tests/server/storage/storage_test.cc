#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "server/base/limits.h"
#include "server/storage/data_folder.h"
#include "tests/support/test_clock.h"
#include "tests/support/test_data_folder.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;
using enum absl::StatusCode;

class StorageTest : public testing::Test {
 protected:
  Store& store() { return folder_->store(); }

  void Reopen() {
    folder_.reset();
    folder_ = Must(DataFolder::Open(disk_.path()));
  }

  void Put(const v1::Model& model, std::string_view content) {
    const auto draft = SyncedDraft(store().blobs, content);
    ASSERT_THAT(store().database.Write([&](Transaction& t) { return store().models.Put(t, model, *draft); }), IsOk());
  }

  void Put(const std::string& name, std::string_view content) { Put(Named(name), content); }

  static v1::Model Named(const std::string& name) {
    v1::Model model;
    model.set_name(name);
    return model;
  }

  std::string ContentOf(std::string_view name) {
    const auto entry = store().models.Open(name);
    return entry.ok() ? std::string(entry->file->bytes()) : entry.status().ToString();
  }

  static std::vector<std::string> Names(const Page<v1::Model>& page) {
    std::vector<std::string> names;
    names.reserve(page.records.size());
    for (const v1::Model& model : page.records) names.push_back(model.name());
    return names;
  }

  TestDataFolder disk_;
  std::unique_ptr<DataFolder> folder_ = Must(DataFolder::Open(disk_.path()));
};

TEST_F(StorageTest, NamesContentByItsSha256) {
  const auto draft = Must(store().blobs.Write([](ByteSink sink) {
    INR_RETURN_IF_ERROR(sink("a"));
    return sink("bc");
  }));
  EXPECT_EQ(draft->sha256(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");  // FIPS 180-2.
  EXPECT_EQ(draft->size_bytes(), 3);
}

TEST_F(StorageTest, RecordsAndFilesSurviveReopening) {
  const std::string name = "'; DROP TABLE models; --";
  Put(name, std::string("a\0b", 3));
  Put("empty", "");
  Reopen();
  EXPECT_EQ(Must(store().models.Get(name)).name(), name);
  EXPECT_EQ(ContentOf(name), std::string("a\0b", 3));
  EXPECT_EQ(ContentOf("empty"), "");
  EXPECT_THAT(store().models.Get("other"), FailsWith(kNotFound, "model \"other\""));
  EXPECT_THAT(store().models.Delete("other"), FailsWith(kNotFound, "model \"other\""));
}

TEST_F(StorageTest, EqualContentIsKeptOnceUntilItsLastReferenceGoes) {
  Put("a", "same");
  Put("b", "same");
  Put("b", "same");
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("same"));
  ASSERT_THAT(store().models.Delete("a"), IsOk());
  EXPECT_EQ(ContentOf("b"), "same");
  ASSERT_THAT(store().models.Delete("b"), IsOk());
  EXPECT_THAT(disk_.BlobContents(), IsEmpty());
}

TEST_F(StorageTest, DeletingContentSparesACopyThatIsBeingAdded) {
  Put("old", "same");
  const auto draft = SyncedDraft(store().blobs, "same");
  ASSERT_THAT(store().models.Delete("old"), IsOk());
  ASSERT_THAT(store().blobs.SweepOrphans(), IsOk());
  ASSERT_THAT(store().database.Write([&](Transaction& t) { return store().models.Put(t, Named("new"), *draft); }),
              IsOk());
  EXPECT_EQ(ContentOf("new"), "same");
}

TEST_F(StorageTest, ThreadsThatShareContentEachKeepTheirCopy) {
  std::vector<std::jthread> threads;
  for (const char* name : {"a", "b", "c"}) {
    threads.emplace_back([this, name] {
      for (int round = 0; round < 20; ++round) {
        Put(name, "same");
        EXPECT_THAT(store().blobs.SweepOrphans(), IsOk());
        EXPECT_EQ(ContentOf(name), "same");
        EXPECT_THAT(store().models.Delete(name), IsOk());
      }
    });
  }
  threads.clear();
  EXPECT_THAT(disk_.BlobContents(), IsEmpty());
}

TEST_F(StorageTest, AnOpenFileOutlivesItsRecord) {
  Put("a", "content");
  const auto entry = Must(store().models.Open("a"));
  ASSERT_THAT(store().models.Delete("a"), IsOk());
  EXPECT_EQ(entry.file->bytes(), "content");
}

TEST_F(StorageTest, DamageIsNamedAndAFreshCopyRepairsIt) {
  Put("a", "content");
  disk_.Damage("content");
  EXPECT_THAT(store().models.Open("a").status(), FailsWith(kDataLoss, "model \"a\": stored file"));
  Put("b", "content");
  EXPECT_EQ(ContentOf("a"), "content");
  std::filesystem::remove(disk_.BlobPaths().front());
  EXPECT_THAT(store().models.Open("a").status(), FailsWith(kDataLoss, "is missing"));
}

TEST_F(StorageTest, AFailedWriteLeavesNothing) {
  rlimit original{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit tiny{.rlim_cur = 4, .rlim_max = original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tiny), 0);
  const absl::Status status = store().blobs.Write([](ByteSink sink) { return sink("too long"); }).status();
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &original), 0);
  EXPECT_THAT(status.message(), testing::HasSubstr("cannot write to the data folder"));
  SyncedDraft(store().blobs, "never adopted");
  EXPECT_THAT(disk_.BlobContents(), IsEmpty());
}

TEST_F(StorageTest, AFailedTransactionChangesNothingAndTellsNoOne) {
  Put("a", "old");
  std::vector<std::string> removed;
  {
    const Subscription subscription = store().models.OnRemoval([&](std::string_view id) { removed.emplace_back(id); });
    const auto draft = SyncedDraft(store().blobs, "new");
    EXPECT_THAT(store().database.Write([&](Transaction& t) {
      INR_RETURN_IF_ERROR(store().models.Put(t, Named("a"), *draft));
      return absl::AbortedError("second thoughts");
    }),
                FailsWith(kAborted));
    EXPECT_THAT(removed, IsEmpty());
    EXPECT_EQ(ContentOf("a"), "old");
    Put("a", "newer");
  }
  EXPECT_THAT(removed, ElementsAre("a"));
  ASSERT_THAT(store().blobs.SweepOrphans(), IsOk());
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("newer"));
}

TEST_F(StorageTest, SweepRemovesOnlyWhatACrashLeft) {
  Put("a", "referenced");
  const auto uploading = Must(store().blobs.Write([](ByteSink sink) { return sink("uploading"); }));
  const std::filesystem::path blobs = disk_.path() / "blobs";
  std::ofstream(blobs / std::string(32, 'a')) << "orphan";
  std::ofstream(blobs / (std::string(32, 'b') + ".partial")) << "abandoned";
  std::ofstream(blobs / "notes.txt") << "foreign";
  ASSERT_THAT(store().blobs.SweepOrphans(), IsOk());
  EXPECT_THAT(disk_.BlobContents(), UnorderedElementsAre("referenced", "uploading", "foreign"));
}

TEST_F(StorageTest, ExpiredRecordsGoWithTheirFiles) {
  const absl::Time now = TestClock().now();
  v1::Model brief = Named("brief");
  SetExpiry(brief, now, absl::Seconds(10));
  Put(brief, "brief");
  Put("lasting", "lasting");
  ASSERT_THAT(store().models.DeleteExpired(now + absl::Seconds(9)), IsOk());
  EXPECT_EQ(ContentOf("brief"), "brief");
  ASSERT_THAT(store().models.DeleteExpired(now + absl::Seconds(10)), IsOk());
  EXPECT_THAT(Names(Must(store().models.List({}))), ElementsAre("lasting"));
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("lasting"));
}

TEST_F(StorageTest, PagesAreNewestFirstAndStableUnderChange) {
  for (const char* name : {"a", "b", "c", "d"}) Put(name, name);
  const auto first = Must(store().models.List({.size = 2}));
  EXPECT_THAT(Names(first), ElementsAre("d", "c"));
  ASSERT_THAT(store().models.Delete("c"), IsOk());
  Put("e", "e");
  const auto second = Must(store().models.List({.size = 2, .token = first.next_token}));
  EXPECT_THAT(Names(second), ElementsAre("b", "a"));
  EXPECT_EQ(second.next_token, "");

  EXPECT_THAT(store().models.List({.size = -1}).status(), FailsWith(kInvalidArgument, "page_size"));
  EXPECT_THAT(store().models.List({.token = "junk"}).status(), FailsWith(kInvalidArgument, "page_token"));
  EXPECT_THAT(store().signals.List({.token = first.next_token}).status(), FailsWith(kInvalidArgument, "page_token"));
}

TEST_F(StorageTest, LargeRecordsAreSpreadOverPages) {
  for (const char* name : {"a", "b"}) {
    v1::Model model = Named(name);
    model.mutable_domain()->set_icc_profile(std::string(limits::kMessageBytes / 2, 'x'));
    Put(model, name);
  }
  const auto first = Must(store().models.List({}));
  EXPECT_THAT(Names(first), ElementsAre("b"));
  EXPECT_THAT(Names(Must(store().models.List({.token = first.next_token}))), ElementsAre("a"));
}

TEST_F(StorageTest, AFolderHasOneOwner) {
  EXPECT_THAT(DataFolder::Open(disk_.path()).status(), FailsWith(kFailedPrecondition, "in use"));
  folder_.reset();
  EXPECT_THAT(DataFolder::Open(disk_.path()).status(), IsOk());
}

TEST_F(StorageTest, CreatesMissingParentFolders) {
  EXPECT_THAT(DataFolder::Open(disk_.path() / "a/b/").status(), IsOk());
  EXPECT_TRUE(std::filesystem::exists(disk_.path() / "a/b/inr.sqlite"));
}

TEST_F(StorageTest, CommitsAreSyncedToAWriteAheadLog) {
  const auto query = [&](std::string_view sql) {
    const std::vector<Row> rows = Must(store().database.Read([&](Transaction& t) { return t.Query(sql, {}); }));
    EXPECT_THAT(rows, SizeIs(1));
    return rows.at(0);
  };
  EXPECT_EQ(query("PRAGMA journal_mode").Text(0), "wal");
  EXPECT_EQ(query("PRAGMA synchronous").Integer(0), 2);  // FULL.
}

TEST_F(StorageTest, RefusesANewerSchema) {
  ASSERT_THAT(store().database.Write([](Transaction& t) { return t.Execute("PRAGMA user_version = 999", {}); }),
              IsOk());
  folder_.reset();
  EXPECT_THAT(DataFolder::Open(disk_.path()).status(), FailsWith(kFailedPrecondition, "schema version 999"));
}

}  // namespace
}  // namespace inr
