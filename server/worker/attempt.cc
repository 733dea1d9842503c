#include "server/worker/attempt.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "absl/log/absl_log.h"

#include "server/base/status.h"
#include "server/formats/picture.h"
#include "server/formats/scene.h"
#include "server/worker/background_task.h"
#include "server/worker/checkpoint_schedule.h"
#include "server/worker/training_loop.h"

namespace inr {
namespace {

// After a preview, training goes on this many times as long as the preview took, however often one is asked for.
constexpr int kTrainingPerPreview = 4;

std::string_view BytesOf(const std::unique_ptr<Blob>& file) { return file == nullptr ? "" : file->bytes(); }

class Attempt {
 public:
  Attempt(const WorkerContext& context, const Lease& lease)
      : context_(context),
        queue_(context.queue),
        lease_(lease),
        reporter_(lease.job.progress(), [this](const v1::Progress& progress) { return Heartbeat(progress); }),
        requests_(queue_.OnRequest(lease, [this] { reporter_.ReportNow(); })) {}

  // OK if the job has succeeded or was given back.
  absl::Status Run(const std::stop_token& stop) {
    const absl::Status created = CreateFit(stop);
    if (absl::IsCancelled(created) && stop.stop_requested()) {
      queue_.GiveBack(lease_, lease_.job.progress()).IgnoreError();  // Failing that, its lease frees the job.
      return absl::OkStatus();
    }
    INR_RETURN_IF_ERROR(created);
    reporter_.Update(fit_->progress());
    ABSL_LOG(INFO) << lease_.job.id() << ": attempt " << lease_.job.attempts() << " starts at step "
                   << fit_->progress().step();
    CheckpointSchedule schedule(context_.clock());
    bool stopped = false;
    const absl::Status trained = TrainUntilDone(*fit_, reporter_, context_.metrics, [&] {
      stopped = stop.stop_requested();
      if (stopped) return absl::CancelledError();
      if (!saver_.busy()) SaveWhatIsDue(schedule);
      return absl::OkStatus();
    });
    if (stopped) return GiveBack();
    INR_RETURN_IF_ERROR(trained);
    return Publish();
  }

 private:
  using WriteFile = absl::Status (Fit::*)(ByteSink) const;

  absl::Status Heartbeat(const v1::Progress& progress) {
    const absl::StatusOr<int64_t> ticket = queue_.Heartbeat(lease_, progress);
    if (absl::IsAborted(ticket.status())) return ticket.status();
    if (ticket.ok()) wanted_preview_ = *ticket;
    // The fit goes on through trouble with the database: the lease decides whether its result counts.
    ABSL_LOG_IF_EVERY_N_SEC(WARNING, !ticket.ok(), 10) << lease_.job.id() << ": no heartbeat: " << ticket.status();
    return absl::OkStatus();
  }

  // Null if the job has no such input.
  absl::StatusOr<std::unique_ptr<Blob>> ReadInput(std::string_view name) {
    absl::StatusOr<std::unique_ptr<Blob>> file = queue_.ReadInput(lease_, name);
    INR_RETURN_IF_ERROR(Annotate(file.status(), name));
    return file;
  }

  absl::StatusOr<std::optional<Signal>> DecodeInput(std::string_view name, const std::stop_token& stop) {
    INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> file, ReadInput(name));
    if (file == nullptr) return std::nullopt;
    if (IsSceneArchive(file->bytes())) {
      const SceneReading how = {
          .downscale = std::max(1, lease_.job.options().radiance().downscale()),
          .check_active = [&] { return stop.stop_requested() ? absl::CancelledError() : reporter_.status(); }};
      absl::StatusOr<DecodedScene> scene =
          DecodeScene(file->bytes(), how, {&context_.device.pool(), Device::Priority::kTraining});
      INR_RETURN_IF_ERROR(Annotate(scene.status(), name));
      return std::move(scene->signal);
    }
    absl::StatusOr<DecodedPicture> picture = DecodePicture(file->bytes());
    INR_RETURN_IF_ERROR(Annotate(picture.status(), name));
    return std::move(picture->signal);
  }

  absl::Status CreateFit(const std::stop_token& stop) {
    INR_ASSIGN_OR_RETURN(const std::optional<Signal> signal, DecodeInput(input::kSignal, stop));
    if (!signal) return absl::InternalError("the job has no signal");
    INR_ASSIGN_OR_RETURN(const std::optional<Signal> reference, DecodeInput(input::kReference, stop));
    INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> start_model, ReadInput(input::kStartModel));
    INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> extractor, ReadInput(input::kExtractor));
    const FitInputs inputs{*signal, reference, BytesOf(start_model), BytesOf(extractor)};
    const auto create_from = [&](std::string_view checkpoint) {
      INR_ASSIGN_OR_RETURN(fit_, context_.create_fit(lease_.job.options(), inputs, checkpoint, context_.device));
      return absl::OkStatus();
    };
    const auto resume = [&] {
      INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> checkpoint, queue_.ReadCheckpoint(lease_));
      return create_from(BytesOf(checkpoint));
    };
    absl::Status resumed = resume();
    if (!absl::IsDataLoss(resumed)) return resumed;
    ABSL_LOG(WARNING) << lease_.job.id() << ": starting again, as the checkpoint is damaged: " << resumed.message();
    return create_from("");
  }

  void SaveWhatIsDue(CheckpointSchedule& schedule) {
    const absl::Time start = context_.clock();
    if (schedule.IsDue(start, absl::Seconds(fit_->progress().seconds_left()), [this] { return CheckpointBytes(); })) {
      SaveCheckpoint();
      schedule.Record(start, context_.clock());
    } else if (const int64_t ticket = wanted_preview_; ticket > written_preview_ && start >= next_preview_time_) {
      Save("preview", &Fit::WritePreview,
           [this, ticket](Draft& file) { return queue_.SavePreview(lease_, ticket, file); });
      written_preview_ = ticket;
      next_preview_time_ = start + (context_.clock() - start) * (1 + kTrainingPerPreview);
    }
  }

  int64_t CheckpointBytes() const {
    int64_t size = 0;
    const auto count = [&](std::string_view bytes) {
      size += std::ssize(bytes);
      return absl::OkStatus();
    };
    fit_->WriteCheckpoint(count).IgnoreError();  // Writing it will report the error.
    return size;
  }

  void SaveCheckpoint() {
    Save("checkpoint", &Fit::WriteCheckpoint, [this](Draft& file) { return queue_.SaveCheckpoint(lease_, file); });
  }

  // Writes a file between two steps, then syncs and records it while training goes on. A fit can succeed without
  // either kind of file, so a failure is only logged.
  void Save(std::string_view what, WriteFile write, std::function<absl::Status(Draft&)> record) {
    auto draft = context_.blobs.Write([&](ByteSink sink) {
      return (*fit_.*write)([&](std::string_view bytes) {
        INR_RETURN_IF_ERROR(reporter_.status());
        return sink(bytes);
      });
    });
    saver_.Start([this, what, draft = std::move(draft), record = std::move(record)] {
      absl::Status status = draft.ok() ? (*draft)->Sync() : draft.status();
      if (status.ok()) status = record(**draft);
      ABSL_LOG_IF(WARNING, !status.ok() && !absl::IsAborted(status))
          << lease_.job.id() << ": cannot save a " << what << ": " << status;
      return status;
    });
  }

  absl::Status GiveBack() {
    if (fit_->samples() > 0) {
      saver_.Wait().IgnoreError();
      SaveCheckpoint();
      saver_.Wait().IgnoreError();
    }
    const absl::Status status = queue_.GiveBack(lease_, fit_->progress());
    // An error here is no fault of the job's, which is freed when its lease is.
    ABSL_LOG(INFO) << lease_.job.id() << ": stopped at step " << fit_->progress().step() << ", to resume later"
                   << (status.ok() ? "" : absl::StrCat(" (", status.message(), ")"));
    return absl::OkStatus();
  }

  absl::Status Publish() {
    v1::Model description;
    INR_ASSIGN_OR_RETURN(const std::unique_ptr<Draft> file, context_.blobs.Write([&](ByteSink sink) {
      INR_ASSIGN_OR_RETURN(description, fit_->Finish(sink));
      return absl::OkStatus();
    }));
    const v1::Progress progress = fit_->progress();
    fit_.reset();  // Before anyone can load the model, so that the two never share the memory.
    INR_RETURN_IF_ERROR(file->Sync());
    INR_RETURN_IF_ERROR(queue_.Complete(lease_, progress, std::move(description), *file));
    ABSL_LOG(INFO) << lease_.job.id() << ": published model " << lease_.job.model();
    return absl::OkStatus();
  }

  const WorkerContext& context_;
  JobQueue& queue_;
  const Lease& lease_;
  std::unique_ptr<Fit> fit_;
  std::atomic<int64_t> wanted_preview_ = 0;
  int64_t written_preview_ = 0;
  absl::Time next_preview_time_ = absl::InfinitePast();
  ProgressReporter reporter_;
  Subscription requests_;
  BackgroundTask saver_;
};

}  // namespace

void RunAttempt(const WorkerContext& context, const Lease& lease, const std::stop_token& stop) {
  absl::Status status;
  try {
    status = Attempt(context, lease).Run(stop);
  } catch (const std::exception& exception) {
    status = absl::InternalError(exception.what());
  }
  if (status.ok()) return;
  const absl::Status recorded = context.queue.Fail(lease, status.message());
  if (absl::IsAborted(recorded)) {
    ABSL_LOG(INFO) << lease.job.id() << ": stopped: " << recorded.message();
    return;
  }
  ABSL_LOG(WARNING) << lease.job.id() << ": failed: " << status;
  ABSL_LOG_IF(ERROR, !recorded.ok()) << lease.job.id() << ": cannot record the failure: " << recorded;
}

}  // namespace inr
