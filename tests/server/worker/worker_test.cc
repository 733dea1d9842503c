#include "server/worker/worker.h"

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "server/formats/picture.h"
#include "server/serving/model.h"
#include "server/storage/data_folder.h"
#include "server/training/plan.h"
#include "server/worker/checkpoint_schedule.h"
#include "tests/server/formats/pictures.h"
#include "tests/support/archives.h"
#include "tests/support/ramp_picture.h"
#include "tests/support/test_clock.h"
#include "tests/support/test_data_folder.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using v1::Job;

constexpr int64_t kSteps = 20;

// A real fit that takes one step per slice, and lets a test act after each.
class SteppedFit final : public Fit {
 public:
  using Hook = std::function<absl::Status(int64_t step)>;

  SteppedFit(std::unique_ptr<Fit> fit, Hook after_step) : fit_(std::move(fit)), after_step_(std::move(after_step)) {}

  absl::Status Advance(absl::Duration /*slice*/) override {
    INR_RETURN_IF_ERROR(fit_->Advance(absl::ZeroDuration()));
    return after_step_(fit_->progress().step());
  }
  v1::Progress progress() const override {
    v1::Progress progress = fit_->progress();
    progress.set_seconds_left(60);  // On the test's clock.
    return progress;
  }
  bool done() const override { return fit_->done(); }
  int64_t samples() const override { return fit_->samples(); }
  absl::Status WriteCheckpoint(ByteSink sink) const override { return fit_->WriteCheckpoint(sink); }
  absl::Status WritePreview(ByteSink sink) const override { return fit_->WritePreview(sink); }
  absl::StatusOr<v1::Model> Finish(ByteSink sink) override { return fit_->Finish(sink); }

 private:
  std::unique_ptr<Fit> fit_;
  Hook after_step_;
};

class FullDisk final : public BlobStore {
 public:
  absl::StatusOr<std::unique_ptr<Writer>> Create(std::string_view) override {
    return absl::ResourceExhaustedError("no space left");
  }
  absl::StatusOr<std::unique_ptr<Blob>> Open(std::string_view) override { return absl::NotFoundError(""); }
  absl::Status Remove(std::string_view) override { return absl::OkStatus(); }
  absl::StatusOr<std::vector<std::string>> List() override { return std::vector<std::string>(); }
};

class WorkerTest : public testing::Test {
 protected:
  Job Submit(const std::string& model, int64_t steps = kSteps) {
    v1::FitOptions options;
    options.set_steps(steps);
    const auto signal = SyncedDraft(store_.blobs, RampPicture());
    Submission submission{.inputs = {{input::kSignal, signal.get()}}};
    submission.job.set_model(model);
    *submission.job.mutable_options() = Must(PlanFit(options, Must(DecodePicture(RampPicture())).signal.domain));
    return Must(queue_.Submit(submission));
  }

  Lease Claim() { return Must(queue_.Claim()).value_or(Lease{}); }

  WorkerContext Context(const SteppedFit::Hook& after_step) { return Context(after_step, store_.blobs); }

  WorkerContext Context(const SteppedFit::Hook& after_step, Blobs& blobs) {
    const auto create = [this, after_step](auto&&... arguments) -> absl::StatusOr<std::unique_ptr<Fit>> {
      INR_ASSIGN_OR_RETURN(std::unique_ptr<Fit> fit, Fit::Create(arguments...));
      first_steps_.push_back(fit->progress().step());
      return std::make_unique<SteppedFit>(std::move(fit), after_step);
    };
    return {queue_, blobs, device_, metrics_, clock_.AsClock(), create};
  }

  void RunNext() {
    RunAttempt(Context([](int64_t) { return absl::OkStatus(); }), Claim(), {});
  }

  // Runs the next job, and stops it as SIGTERM does.
  void RunNextUntil(int64_t last_step) {
    std::stop_source stop;
    const auto after_step = [&](int64_t step) {
      if (step == last_step) stop.request_stop();
      return absl::OkStatus();
    };
    RunAttempt(Context(after_step), Claim(), stop.get_token());
  }

  Job Get(const Job& job) { return Must(queue_.Get(job.id())); }
  std::string DigestOf(std::string_view model) { return Must(store_.models.Open(model)).sha256; }

  TestDataFolder disk_;
  TestClock clock_;
  std::unique_ptr<DataFolder> folder_ = Must(DataFolder::Open(disk_.path()));
  Store& store_ = folder_->store();
  JobQueue queue_{store_, clock_.AsClock()};
  ComputePool pool_{1};
  Device device_{pool_};
  Metrics metrics_;
  std::vector<int64_t> first_steps_;  // Of each fit that was created.
};

TEST_F(WorkerTest, DecodesAScenesInputsAtTheJobsScaleUnlessItIsStopped) {
  const auto scene = SyncedDraft(store_.blobs, Archived({{"transforms.json", R"({"fl_x": 2, "frames": [
      {"file_path": "a", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4]]}]})"},
                                                         {"a.png", Flat(6, 4, 0.5F)}}));
  Submission submission{.inputs = {{input::kSignal, scene.get()}, {input::kReference, scene.get()}}};
  submission.job.mutable_options()->mutable_radiance()->set_downscale(2);
  const Job job = Must(queue_.Submit(submission));
  std::vector<int> widths;
  WorkerContext context = Context({});
  context.create_fit = [&](const v1::FitOptions& /*options*/, const FitInputs& inputs, auto&&... /*rest*/) {
    for (const Signal& signal : {inputs.signal, inputs.reference.value_or(inputs.signal)})
      widths.push_back(signal.domain.scene().views(0).camera().width());
    EXPECT_TRUE(inputs.reference.has_value());
    return absl::UnimplementedError("the inputs are all that is tested");
  };
  std::stop_source stopped;
  stopped.request_stop();
  RunAttempt(context, Claim(), stopped.get_token());
  EXPECT_EQ(Get(job).state(), Job::QUEUED);
  RunAttempt(context, Claim(), {});
  EXPECT_THAT(widths, ElementsAre(3, 3));
}

TEST_F(WorkerTest, RunsJobsUntilItIsStopped) {
  const Job first = Submit("first");
  const Job second = Submit("second");
  const Job third = Submit("third");
  clock_.Advance(absl::Seconds(4));
  std::stop_source stop;
  const auto after_step = [&](int64_t step) {
    if (first_steps_.size() == 2 && step == kSteps) stop.request_stop();
    return absl::OkStatus();
  };
  RunWorker(Context(after_step), stop.get_token());
  EXPECT_EQ(Get(first).state(), Job::SUCCEEDED);
  EXPECT_EQ(Get(first).steps(), kSteps);
  EXPECT_EQ(Get(second).state(), Job::SUCCEEDED);
  EXPECT_EQ(Get(third).attempts(), 0);
  EXPECT_EQ(Must(store_.models.Get("first")).steps(), kSteps);
  const std::string metrics = metrics_.Scrape({}, device_);
  EXPECT_THAT(metrics, HasSubstr("\ninr_queue_wait_seconds_sum 8\n"));
  EXPECT_THAT(metrics, testing::ContainsRegex("\ninr_training_samples_total [1-9]"));
  EXPECT_THAT(metrics, HasSubstr("\ninr_training_samples_per_second 0\n"));
}

TEST_F(WorkerTest, AStoppedJobResumesToTheSameBytes) {
  Submit("unbroken");
  RunNext();
  const Job job = Submit("resumed");
  RunNextUntil(7);
  EXPECT_EQ(Get(job).state(), Job::QUEUED);
  EXPECT_EQ(Get(job).steps(), 7);
  RunNext();
  EXPECT_THAT(first_steps_, ElementsAre(0, 0, 7));
  EXPECT_EQ(DigestOf("resumed"), DigestOf("unbroken"));
  EXPECT_EQ(disk_.BlobPaths().size(), 1);
}

TEST_F(WorkerTest, AWorkerThatLostItsLeasePublishesNothingAndLeavesItsCheckpoint) {
  const Job job = Submit("model");
  const Lease lease = Claim();
  const auto after_step = [&](int64_t step) {
    if (step == 5) clock_.Advance(absl::Seconds(3));
    if (step < kSteps) return absl::OkStatus();
    while (Must(queue_.ReadCheckpoint(lease)) == nullptr) std::this_thread::yield();
    return queue_.RevokeAllLeases();
  };
  RunAttempt(Context(after_step), lease, {});
  EXPECT_THAT(store_.models.Get("model"), FailsWith(absl::StatusCode::kNotFound));
  RunNext();
  EXPECT_THAT(first_steps_, ElementsAre(0, 5));
  EXPECT_EQ(Get(job).state(), Job::SUCCEEDED);
}

TEST_F(WorkerTest, ADamagedCheckpointRestartsTheFit) {
  const Job job = Submit("model");
  RunNextUntil(7);
  for (const std::string& content : disk_.BlobContents()) {
    if (content != RampPicture()) disk_.Damage(content);
  }
  RunNextUntil(3);
  const Lease lease = Claim();
  ASSERT_THAT(queue_.SaveCheckpoint(lease, *SyncedDraft(store_.blobs, "intact, but no checkpoint")), IsOk());
  ASSERT_THAT(queue_.GiveBack(lease, {}), IsOk());
  RunNext();
  EXPECT_THAT(first_steps_, ElementsAre(0, 0, 0));
  EXPECT_EQ(Get(job).state(), Job::SUCCEEDED);
}

TEST_F(WorkerTest, FailuresAreReportedInTheJob) {
  const Job diverged = Submit("diverged");
  RunAttempt(Context([](int64_t) { return absl::OutOfRangeError("the loss is not finite"); }), Claim(), {});
  EXPECT_EQ(Get(diverged).state(), Job::FAILED);
  EXPECT_EQ(Get(diverged).error(), "the loss is not finite");

  const Job damaged = Submit("damaged");
  disk_.Damage(RampPicture());
  RunNext();
  EXPECT_THAT(Get(damaged).error(), HasSubstr("signal: stored file"));
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
}

TEST_F(WorkerTest, OnAFullDiskAFitGoesOnUntilItsModelCannotBeWritten) {
  const Job job = Submit("model");
  FullDisk full_disk;
  Blobs blobs(store_.database, full_disk);
  int64_t last_step = 0;
  const auto after_step = [&](int64_t step) {
    clock_.Advance(absl::Seconds(3));
    last_step = step;
    return absl::OkStatus();
  };
  RunAttempt(Context(after_step, blobs), Claim(), {});
  EXPECT_EQ(last_step, kSteps);
  EXPECT_EQ(Get(job).state(), Job::FAILED);
  EXPECT_EQ(Get(job).error(), "no space left");
}

TEST_F(WorkerTest, ReportsProgressDuringALongStepAndAnswersPreviewsUntilCancelled) {
  const Job job = Submit("model", /*steps=*/10'000'000);
  int64_t ticket = 0;
  int64_t preview_steps = 0;
  const auto after_step = [&](int64_t step) {
    if (step == 3) {
      while (Get(job).steps() != 2) std::this_thread::yield();
      ticket = Must(queue_.RequestPreview(job.id()));
    }
    if (ticket == 0 || preview_steps > 0) return absl::OkStatus();
    const std::unique_ptr<Blob> preview = Must(queue_.ReadPreview(job.id(), ticket));
    if (preview == nullptr) return absl::OkStatus();
    preview_steps = Must(Model::Load(preview->bytes(), device_))->description().steps();
    return queue_.Cancel(job.id()).status();
  };
  RunAttempt(Context(after_step), Claim(), {});
  EXPECT_GE(preview_steps, 3);
  EXPECT_EQ(Get(job).state(), Job::CANCELLED);
  EXPECT_THAT(disk_.BlobPaths(), IsEmpty());
}

TEST(CheckpointScheduleTest, SpendsAtMostThreePercent) {
  const auto at = [](double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); };
  const absl::Duration long_time = absl::Hours(1);
  const auto small = [] { return 15'000'000; };
  CheckpointSchedule schedule(at(0));
  EXPECT_FALSE(schedule.IsDue(at(1.9), long_time, small));
  EXPECT_FALSE(schedule.IsDue(at(2), absl::Milliseconds(100), small));
  EXPECT_TRUE(schedule.IsDue(at(2), long_time, small));
  schedule.Record(at(2), at(2.3));
  EXPECT_FALSE(schedule.IsDue(at(12.2), long_time, small));
  EXPECT_TRUE(schedule.IsDue(at(12.4), long_time, small));

  const auto large = [] { return 750'000'000; };
  CheckpointSchedule first_is_large(at(0));
  EXPECT_FALSE(first_is_large.IsDue(at(49), long_time, large));
  EXPECT_TRUE(first_is_large.IsDue(at(51), long_time, large));
}

}  // namespace
}  // namespace inr
