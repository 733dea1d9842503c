#include "server/queue/job_queue.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "server/base/sha256.h"
#include "server/storage/data_folder.h"
#include "tests/support/test_clock.h"
#include "tests/support/test_data_folder.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;
using v1::Job;
using enum absl::StatusCode;

v1::Progress AtStep(int64_t step) {
  v1::Progress progress;
  progress.set_step(step);
  return progress;
}

class JobQueueTest : public testing::Test {
 protected:
  JobQueueTest() { Restart(); }

  // As after kill -9: nothing is given back.
  void Restart() {
    queue_.reset();
    folder_.reset();
    folder_ = Must(DataFolder::Open(disk_.path()));
    queue_ = std::make_unique<JobQueue>(store(), clock_.AsClock());
    ASSERT_THAT(queue_->RevokeAllLeases(), IsOk());
  }

  Store& store() { return folder_->store(); }
  std::unique_ptr<Draft> File(std::string_view content) { return SyncedDraft(store().blobs, content); }

  absl::StatusOr<Job> Submit(const std::string& model = "", Submission submission = {}) {
    const auto signal = File("signal");
    submission.job.set_model(model);
    submission.inputs[input::kSignal] = signal.get();
    return queue_->Submit(submission);
  }

  // With no job if none waits.
  Lease Claim() { return Must(queue_->Claim()).value_or(Lease{}); }
  absl::Status Complete(const Lease& lease, std::string_view weights) {
    return queue_->Complete(lease, AtStep(100), {}, *File(weights));
  }
  Job Get(const Job& job) { return Must(queue_->Get(job.id())); }
  std::string WeightsOf(std::string_view model) { return std::string(Must(store().models.Open(model)).file->bytes()); }

  TestDataFolder disk_;
  TestClock clock_;
  std::unique_ptr<DataFolder> folder_;
  std::unique_ptr<JobQueue> queue_;
};

TEST_F(JobQueueTest, RunsJobsInOrderAndPublishesTheirModels) {
  Submission labelled;
  (*labelled.job.mutable_labels())["owner"] = "ada";
  const Job first = Must(Submit("first", labelled));
  const Job second = Must(Submit());
  EXPECT_THAT(second.model(), testing::StartsWith("model-"));

  clock_.Advance(absl::Seconds(3));
  const Lease lease = Claim();
  EXPECT_EQ(lease.job.id(), first.id());
  EXPECT_EQ(ToTime(lease.job.start_time()) - ToTime(lease.job.create_time()), absl::Seconds(3));
  EXPECT_EQ(Must(queue_->ReadInput(lease, input::kSignal))->bytes(), "signal");
  EXPECT_EQ(Must(queue_->ReadCheckpoint(lease)), nullptr);
  ASSERT_THAT(queue_->Heartbeat(lease, AtStep(7)), IsOk());
  EXPECT_EQ(Get(first).steps(), 7);
  const JobQueue::Summary summary = Must(queue_->Summarize());
  EXPECT_THAT(summary.jobs_by_state, ElementsAre(Pair(Job::QUEUED, 1), Pair(Job::RUNNING, 1)));
  EXPECT_EQ(summary.longest_wait, absl::Seconds(3));

  ASSERT_THAT(queue_->SaveCheckpoint(lease, *File("checkpoint")), IsOk());
  ASSERT_THAT(Complete(lease, "weights"), IsOk());
  EXPECT_THAT(Complete(lease, "weights again"), IsOk());
  EXPECT_EQ(Get(first).state(), Job::SUCCEEDED);
  const v1::Model model = Must(store().models.Get("first"));
  EXPECT_EQ(model.job_id(), first.id());
  EXPECT_EQ(model.size_bytes(), 7);
  EXPECT_EQ(model.labels().at("owner"), "ada");
  EXPECT_THAT(disk_.BlobContents(), UnorderedElementsAre("signal", "weights"));
  EXPECT_EQ(Claim().job.id(), second.id());
  EXPECT_EQ(Claim().job.id(), "");
}

TEST_F(JobQueueTest, HoldsEveryInputUntilTheJobEnds) {
  Must(Submit("model"));
  ASSERT_THAT(Complete(Claim(), "old weights"), IsOk());
  const auto same_as_signal = File("signal");
  Must(Submit("model",
              {.inputs = {{input::kStartModel, Sha256::Of("old weights")}, {input::kReference, same_as_signal.get()}},
               .replace = true}));
  ASSERT_THAT(store().models.Delete("model"), IsOk());

  const Lease lease = Claim();
  EXPECT_EQ(Must(queue_->ReadInput(lease, input::kStartModel))->bytes(), "old weights");
  EXPECT_EQ(Must(queue_->ReadInput(lease, input::kReference))->bytes(), "signal");
  EXPECT_EQ(Must(queue_->ReadInput(lease, input::kExtractor)), nullptr);
  ASSERT_THAT(Complete(lease, "new weights"), IsOk());
  EXPECT_THAT(queue_->ReadInput(lease, input::kReference), FailsWith(kAborted));
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("new weights"));
}

TEST_F(JobQueueTest, AnInputThatIsGoneLeavesNothingOfTheOthers) {
  const Submission submission{.inputs = {{"weights", Sha256::Of("deleted")}}};
  EXPECT_THAT(Submit("model", submission), FailsWith(kNotFound, "weights"));
  EXPECT_THAT(disk_.BlobContents(), IsEmpty());
  EXPECT_EQ(Claim().job.id(), "");
}

TEST_F(JobQueueTest, AStaleLeaseHolderChangesNothing) {
  const Job job = Must(Submit("model"));
  const Lease stale = Claim();
  clock_.Advance(JobQueue::kLeaseTerm);
  const Lease fresh = Claim();
  EXPECT_EQ(fresh.job.attempts(), 2);

  EXPECT_THAT(queue_->Heartbeat(stale, AtStep(9)), FailsWith(kAborted));
  EXPECT_THAT(queue_->SaveCheckpoint(stale, *File("stale")), FailsWith(kAborted));
  EXPECT_THAT(queue_->SavePreview(stale, 1, *File("stale")), FailsWith(kAborted));
  EXPECT_THAT(queue_->Fail(stale, "stale"), FailsWith(kAborted));
  EXPECT_THAT(queue_->GiveBack(stale, {}), FailsWith(kAborted));
  EXPECT_THAT(Complete(stale, "stale"), FailsWith(kAborted));
  EXPECT_EQ(Get(job).state(), Job::RUNNING);
  EXPECT_THAT(store().models.Get("model"), FailsWith(kNotFound));

  ASSERT_THAT(Complete(fresh, "fresh"), IsOk());
  EXPECT_THAT(Complete(stale, "stale"), FailsWith(kAborted));
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("fresh"));
}

TEST_F(JobQueueTest, HeartbeatsKeepALease) {
  Must(Submit());
  const Lease lease = Claim();
  for (int i = 0; i < 3; ++i) {
    clock_.Advance(JobQueue::kLeaseTerm - absl::Seconds(1));
    EXPECT_EQ(Claim().job.id(), "");
    ASSERT_THAT(queue_->Heartbeat(lease, {}), IsOk());
  }
}

TEST_F(JobQueueTest, ARestartFreesTheRunningJobAtOnceWithItsCheckpoint) {
  const Job running = Must(Submit());
  const Job queued = Must(Submit());
  const Lease before = Claim();
  ASSERT_THAT(queue_->SaveCheckpoint(before, *File("older")), IsOk());
  ASSERT_THAT(queue_->SaveCheckpoint(before, *File("newer")), IsOk());
  Restart();
  const Lease after = Claim();
  EXPECT_EQ(after.job.id(), running.id());
  EXPECT_EQ(Must(queue_->ReadCheckpoint(after))->bytes(), "newer");
  EXPECT_EQ(Claim().job.id(), queued.id());
  EXPECT_THAT(disk_.BlobContents(), UnorderedElementsAre("signal", "newer"));
}

TEST_F(JobQueueTest, AJobThatKeepsCrashingItsWorkerFails) {
  const Job job = Must(Submit());
  for (int i = 0; i < JobQueue::kMaxLostAttempts; ++i) {
    ASSERT_EQ(Claim().job.id(), job.id());
    Restart();
  }
  EXPECT_EQ(Get(job).state(), Job::FAILED);
  EXPECT_THAT(Get(job).error(), testing::HasSubstr("crashed"));
  EXPECT_THAT(disk_.BlobContents(), IsEmpty());
}

TEST_F(JobQueueTest, GracefulStopsAndCrashesAfterProgressAreNotHeldAgainstAJob) {
  const Job job = Must(Submit());
  for (int i = 0; i <= JobQueue::kMaxLostAttempts; ++i) ASSERT_THAT(queue_->GiveBack(Claim(), {}), IsOk());
  for (int i = 0; i <= JobQueue::kMaxLostAttempts; ++i) {
    ASSERT_THAT(queue_->SaveCheckpoint(Claim(), *File(absl::StrCat("checkpoint ", i))), IsOk());
    Restart();
  }
  EXPECT_EQ(Get(job).state(), Job::QUEUED);
}

TEST_F(JobQueueTest, ARepeatedRequestReturnsItsJob) {
  const Job job = Must(Submit("model", {.request_id = "once"}));
  Restart();
  EXPECT_EQ(Must(Submit("model", {.request_id = "once"})).id(), job.id());
  EXPECT_EQ(Must(queue_->FindByRequestId("once")).value_or(Job()).id(), job.id());
  EXPECT_NE(Must(Submit()).id(), Must(Submit()).id());
  EXPECT_FALSE(Must(queue_->FindByRequestId("")).has_value());
  EXPECT_EQ(Must(queue_->List({}, Job::STATE_UNSPECIFIED)).records.size(), 3);
}

TEST_F(JobQueueTest, ANameIsReservedFromSubmissionOn) {
  const Job cancelled = Must(Submit("name"));
  EXPECT_THAT(Submit("name"), FailsWith(kAlreadyExists, cancelled.id()));
  ASSERT_THAT(queue_->Cancel(cancelled.id()), IsOk());
  Must(Submit("name"));
  ASSERT_THAT(Complete(Claim(), "old"), IsOk());
  EXPECT_THAT(Submit("name"), FailsWith(kAlreadyExists, "model \"name\""));

  Must(Submit("name", {.replace = true}));
  const Lease lease = Claim();
  EXPECT_EQ(WeightsOf("name"), "old");
  ASSERT_THAT(Complete(lease, "new"), IsOk());
  EXPECT_THAT(disk_.BlobContents(), ElementsAre("new"));
}

TEST_F(JobQueueTest, AJobKeepsItsSignalsFile) {
  v1::Signal signal;
  signal.set_id("signal");
  const auto file = File("picture");
  ASSERT_THAT(store().database.Write([&](Transaction& t) { return store().signals.Put(t, signal, *file); }), IsOk());
  Must(queue_->Submit({.inputs = {{input::kSignal, file->sha256()}}}));
  ASSERT_THAT(store().signals.Delete("signal"), IsOk());
  const Lease lease = Claim();
  EXPECT_EQ(Must(queue_->ReadInput(lease, input::kSignal))->bytes(), "picture");
  ASSERT_THAT(queue_->Fail(lease, "bad \xff byte"), IsOk());
  EXPECT_EQ(Get(lease.job).error(), "bad ? byte");
  EXPECT_THAT(queue_->Submit({.inputs = {{input::kSignal, Sha256::Of("picture")}}}), FailsWith(kNotFound, "signal"));
}

TEST_F(JobQueueTest, CancelAndDeleteFollowTheState) {
  const Job job = Must(Submit("model"));
  const Lease lease = Claim();
  EXPECT_THAT(queue_->Delete(job.id()), FailsWith(kFailedPrecondition, "RUNNING"));
  EXPECT_EQ(Must(queue_->Cancel(job.id())).state(), Job::CANCELLED);
  EXPECT_EQ(Must(queue_->Cancel(job.id())).state(), Job::CANCELLED);
  EXPECT_THAT(Complete(lease, "weights"), FailsWith(kAborted));
  ASSERT_THAT(queue_->Delete(job.id()), IsOk());
  EXPECT_THAT(queue_->Heartbeat(lease, {}), FailsWith(kAborted));
  EXPECT_THAT(queue_->Cancel(job.id()), FailsWith(kNotFound));

  const Job done = Must(Submit("model"));
  ASSERT_THAT(Complete(Claim(), "weights"), IsOk());
  EXPECT_THAT(queue_->Cancel(done.id()), FailsWith(kFailedPrecondition, "SUCCEEDED"));
  ASSERT_THAT(queue_->Delete(done.id()), IsOk());
  EXPECT_EQ(WeightsOf("model"), "weights");
}

TEST_F(JobQueueTest, ListsByStateInPages) {
  const std::vector<Job> jobs = {Must(Submit()), Must(Submit()), Must(Submit()), Must(Submit())};
  ASSERT_THAT(queue_->Cancel(jobs[2].id()), IsOk());
  const Page<Job> first = Must(queue_->List({.size = 2}, Job::QUEUED));
  const Page<Job> second = Must(queue_->List({.size = 2, .token = first.next_token}, Job::QUEUED));
  const auto is = [](const Job& job) { return testing::Property(&Job::id, job.id()); };
  EXPECT_THAT(first.records, ElementsAre(is(jobs[3]), is(jobs[1])));
  EXPECT_THAT(second.records, ElementsAre(is(jobs[0])));
  EXPECT_EQ(second.next_token, "");
}

TEST_F(JobQueueTest, TheTtlCountsFromTheEnd) {
  const Job job = Must(Submit("model", {.ttl = absl::Minutes(1)}));
  clock_.Advance(absl::Hours(1));
  ASSERT_THAT(queue_->DeleteExpired(), IsOk());
  ASSERT_THAT(Complete(Claim(), "weights"), IsOk());
  EXPECT_EQ(ToTime(Get(job).expire_time()), clock_.now() + absl::Minutes(1));
  EXPECT_EQ(ToTime(Must(store().models.Get("model")).expire_time()), clock_.now() + absl::Minutes(1));
  clock_.Advance(absl::Minutes(1));
  ASSERT_THAT(queue_->DeleteExpired(), IsOk());
  EXPECT_THAT(queue_->Get(job.id()), FailsWith(kNotFound));
}

TEST_F(JobQueueTest, APreviewIsNeverOlderThanItsRequest) {
  const Job job = Must(Submit());
  EXPECT_THAT(queue_->RequestPreview(job.id()), FailsWith(kFailedPrecondition, "QUEUED"));
  const Lease lease = Claim();
  EXPECT_EQ(Must(queue_->Heartbeat(lease, {})), 0);
  const int64_t first = Must(queue_->RequestPreview(job.id()));
  EXPECT_EQ(Must(queue_->Heartbeat(lease, {})), first);
  const int64_t second = Must(queue_->RequestPreview(job.id()));
  ASSERT_THAT(queue_->SavePreview(lease, first, *File("early")), IsOk());
  EXPECT_EQ(Must(queue_->ReadPreview(job.id(), first))->bytes(), "early");
  EXPECT_EQ(Must(queue_->ReadPreview(job.id(), second)), nullptr);
  ASSERT_THAT(queue_->SavePreview(lease, second, *File("late")), IsOk());
  EXPECT_EQ(Must(queue_->ReadPreview(job.id(), second))->bytes(), "late");
  EXPECT_EQ(Must(queue_->Heartbeat(lease, {})), 0);
}

TEST_F(JobQueueTest, WakesWorkersAndWatchers) {
  int work = 0;
  int changes = 0;
  int requests = 0;
  const Subscription on_work = queue_->OnWork([&] { ++work; });
  const Job job = Must(Submit());
  EXPECT_EQ(work, 1);
  const Subscription on_change = queue_->OnChange(job.id(), [&] { ++changes; });
  const Lease lease = Claim();
  EXPECT_EQ(changes, 1);
  const Subscription on_request = queue_->OnRequest(lease, [&] { ++requests; });
  ASSERT_THAT(queue_->Cancel(Must(Submit()).id()), IsOk());
  ASSERT_THAT(queue_->Heartbeat(lease, {}), IsOk());
  EXPECT_EQ(changes, 2);
  EXPECT_EQ(requests, 0);
  ASSERT_THAT(queue_->Cancel(job.id()), IsOk());
  EXPECT_EQ(changes, 3);
  EXPECT_EQ(requests, 1);
}

// Plays random operations against the queue and against a plain account of what it should hold.
TEST_F(JobQueueTest, AgreesWithASimpleModelUnderRandomOperations) {
  struct Expected {
    std::string id;
    std::string model;
    Job::State state = Job::QUEUED;
    int attempts = 0;
    int lost = 0;
    std::string checkpoint;

    bool unfinished() const { return state == Job::QUEUED || state == Job::RUNNING; }
  };
  std::vector<Expected> jobs;
  std::map<std::string, std::string> weights;
  std::vector<Lease> leases;  // Stale ones too.
  std::mt19937 random(7);     // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto recent = [&](auto& items) -> auto& {
    return items.rbegin()[random() % std::min<size_t>(items.size(), 3)];
  };
  const auto lose_workers = [&] {
    for (Expected& job : jobs) {
      if (job.state == Job::RUNNING) job.state = ++job.lost < JobQueue::kMaxLostAttempts ? Job::QUEUED : Job::FAILED;
    }
  };
  const auto claim = [&] {
    const auto job = std::ranges::find(jobs, Job::QUEUED, &Expected::state);
    const Lease lease = Claim();
    ASSERT_EQ(lease.job.id(), job == jobs.end() ? "" : job->id);
    if (job == jobs.end()) return;
    job->state = Job::RUNNING;
    ++job->attempts;
    leases.push_back(lease);
  };

  std::set<Job::State> states_seen;
  for (int step = 0; step < 500; ++step) {
    SCOPED_TRACE(step);
    const std::string content = absl::StrCat("content ", random() % 3);
    const auto operation = random() % 12;
    if (operation < 2 || jobs.empty()) {
      const std::string model = absl::StrCat("m", random() % 4);
      const bool replace = random() % 2 == 0;
      const bool taken = weights.contains(model) ||
                         std::ranges::any_of(jobs, [&](auto& job) { return job.model == model && job.unfinished(); });
      const absl::StatusOr<Job> job = Submit(model, {.replace = replace});
      ASSERT_EQ(job.status().code(), taken && !replace ? kAlreadyExists : kOk);
      if (job.ok()) jobs.push_back({.id = job->id(), .model = model});
    } else if (operation < 4 || leases.empty()) {
      claim();
    } else if (operation == 4) {
      clock_.Advance(JobQueue::kLeaseTerm);
      lose_workers();
      claim();
    } else if (operation == 5) {
      Restart();
      lose_workers();
    } else if (operation == 6) {
      Expected& job = recent(jobs);
      if (job.unfinished()) job.state = Job::CANCELLED;
      ASSERT_EQ(queue_->Cancel(job.id).ok(), job.state == Job::CANCELLED);
    } else if (operation == 7) {
      const std::string model = recent(jobs).model;
      ASSERT_EQ(store().models.Delete(model).ok(), weights.erase(model) == 1);
    } else {
      const Lease& lease = recent(leases);
      Expected& job = *std::ranges::find(jobs, lease.job.id(), &Expected::id);
      const bool latest = job.attempts == lease.job.attempts();
      const bool held = latest && job.state == Job::RUNNING;
      Expected changed = job;
      if (operation == 8) {
        ASSERT_EQ(queue_->SaveCheckpoint(lease, *File(content)).ok(), held);
        changed.checkpoint = content;
        changed.lost = 0;
      } else if (operation == 9) {
        ASSERT_EQ(queue_->GiveBack(lease, {}).ok(), held);
        changed.state = Job::QUEUED;
      } else {
        ASSERT_EQ(Complete(lease, content).ok(), held || (latest && job.state == Job::SUCCEEDED));
        changed.state = Job::SUCCEEDED;
        if (held) weights[job.model] = content;
      }
      if (held) job = changed;
    }

    std::set<std::string> files;
    for (const Expected& job : jobs) {
      const Job stored = Must(queue_->Get(job.id));
      ASSERT_EQ(stored.state(), job.state);
      ASSERT_EQ(stored.attempts(), job.attempts);
      states_seen.insert(job.state);
      if (job.unfinished()) files.insert({"signal", job.checkpoint});
    }
    for (const auto& [model, expected] : weights) {
      ASSERT_EQ(WeightsOf(model), expected);
      files.insert(expected);
    }
    files.erase("");
    ASSERT_THAT(disk_.BlobContents(), testing::UnorderedElementsAreArray(files));
  }
  EXPECT_EQ(states_seen.size(), 5);
}

}  // namespace
}  // namespace inr
