#include "server/queue/job_queue.h"

#include <vector>

#include "absl/log/absl_log.h"
#include "absl/strings/ascii.h"

#include "server/base/status.h"
#include "server/queue/job_row.h"
#include "server/storage/random_id.h"

namespace inr {
namespace {

// Notification channels. Each carries a job's id.
constexpr std::string_view kChanged = "job_changed";
constexpr std::string_view kQueued = "job_queued";
constexpr std::string_view kRequested = "job_requested";

constexpr std::string_view kOldestInState = "state = $1 ORDER BY sequence LIMIT 1";

Listeners::Callback OnlyFor(std::string id, std::function<void()> wake) {
  return [id = std::move(id), wake = std::move(wake)](std::string_view notified) {
    if (notified == id) wake();
  };
}

absl::Status WrongState(const v1::Job& job, std::string_view consequence) {
  return absl::FailedPreconditionError(
      absl::StrCat("job ", Quoted(job.id()), " is ", v1::Job::State_Name(job.state()), ": ", consequence));
}

absl::Status Save(Transaction& transaction, const JobRow& row) {
  transaction.Notify(kChanged, row.job.id());
  if (row.job.state() == v1::Job::QUEUED) transaction.Notify(kQueued, row.job.id());
  return UpdateJob(transaction, row);
}

absl::StatusOr<JobRow> SelectLeased(Transaction& transaction, const Lease& lease) {
  INR_ASSIGN_OR_RETURN(std::vector<JobRow> rows, SelectJobs(transaction, "id = $1", {lease.job.id()}));
  if (rows.empty() || rows[0].job.state() != v1::Job::RUNNING || rows[0].job.attempts() != lease.job.attempts()) {
    return absl::AbortedError("the job was cancelled, or its lease has passed on");
  }
  return std::move(rows[0]);
}

absl::StatusOr<JobRow> SelectRunning(Transaction& transaction, std::string_view id) {
  INR_ASSIGN_OR_RETURN(JobRow row, SelectJob(transaction, id));
  if (row.job.state() != v1::Job::RUNNING) return WrongState(row.job, "it has no weights to answer from");
  return row;
}

absl::StatusOr<std::optional<v1::Job>> SelectByRequestId(Transaction& transaction, std::string_view request_id) {
  INR_ASSIGN_OR_RETURN(std::vector<JobRow> rows,
                       SelectJobs(transaction, "request_id = $1 AND request_id <> ''", {request_id}));
  if (rows.empty()) return std::nullopt;
  return std::move(rows.front().job);
}

void SetProgress(v1::Job& job, const v1::Progress& progress) {
  *job.mutable_progress() = progress;
  job.set_steps(progress.step());
  job.set_train_seconds(progress.train_seconds());
}

// A library's error may be long, and in any encoding; a string field must hold UTF-8.
std::string ShortAscii(std::string_view text) {
  constexpr size_t kMaxBytes = 1000;
  std::string result(text.substr(0, kMaxBytes));
  for (char& c : result) c = absl::ascii_isprint(c) ? c : '?';
  return result;
}

}  // namespace

absl::StatusOr<v1::Job> JobQueue::Submit(const Submission& submission) {
  JobRow row{.job = submission.job, .ttl = submission.ttl};
  const std::string unique = RandomId();
  row.job.set_id("job-" + unique);
  if (row.job.model().empty()) row.job.set_model("model-" + unique);
  row.job.set_state(v1::Job::QUEUED);
  *row.job.mutable_create_time() = ToTimestamp(clock_());

  return store_.database.Write([&](Transaction& transaction) -> absl::StatusOr<v1::Job> {
    INR_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, SelectByRequestId(transaction, submission.request_id));
    if (earlier) return *std::move(earlier);
    if (!submission.replace) INR_RETURN_IF_ERROR(CheckModelNameIsFree(transaction, row.job.model()));
    INR_RETURN_IF_ERROR(HoldInputs(transaction, row.job.id(), submission));
    INR_RETURN_IF_ERROR(InsertJob(transaction, row, submission.request_id));
    transaction.Notify(kQueued, row.job.id());
    return row.job;
  });
}

absl::StatusOr<std::optional<v1::Job>> JobQueue::FindByRequestId(std::string_view request_id) {
  return store_.database.Read([&](Transaction& transaction) { return SelectByRequestId(transaction, request_id); });
}

absl::StatusOr<v1::Job> JobQueue::Get(std::string_view id) {
  INR_ASSIGN_OR_RETURN(JobRow row,
                       store_.database.Read([&](Transaction& transaction) { return SelectJob(transaction, id); }));
  return std::move(row.job);
}

absl::StatusOr<Page<v1::Job>> JobQueue::List(const PageRequest& request, v1::Job::State state) {
  return store_.database.Read([&](Transaction& transaction) {
    return state == v1::Job::STATE_UNSPECIFIED ? ReadPage<v1::Job>(transaction, "jobs", request)
                                               : ReadPage<v1::Job>(transaction, "jobs", request, "state = $1", state);
  });
}

absl::StatusOr<v1::Job> JobQueue::Cancel(std::string_view id) {
  return store_.database.Write([&](Transaction& transaction) -> absl::StatusOr<v1::Job> {
    INR_ASSIGN_OR_RETURN(JobRow row, SelectJob(transaction, id));
    if (row.job.state() == v1::Job::CANCELLED) return row.job;
    if (HasEnded(row.job)) return WrongState(row.job, "it is too late to cancel it");
    INR_RETURN_IF_ERROR(End(transaction, row, v1::Job::CANCELLED));
    INR_RETURN_IF_ERROR(Save(transaction, row));
    transaction.Notify(kRequested, id);
    return row.job;
  });
}

absl::Status JobQueue::Delete(std::string_view id) {
  return store_.database.Write([&](Transaction& transaction) {
    INR_ASSIGN_OR_RETURN(const JobRow row, SelectJob(transaction, id));
    if (!HasEnded(row.job)) return WrongState(row.job, "cancel it before deleting it");
    return transaction.Execute("DELETE FROM jobs WHERE id = $1", {id});
  });
}

absl::Status JobQueue::CheckModelNameIsFree(Transaction& transaction, std::string_view name) {
  const auto taken = [&](std::string_view how) {
    return absl::AlreadyExistsError(
        absl::StrCat("model ", Quoted(name), " ", how, ": choose another name, or ask to replace it"));
  };
  INR_ASSIGN_OR_RETURN(const bool exists, store_.models.Contains(transaction, name));
  if (exists) return taken("already exists");
  INR_ASSIGN_OR_RETURN(
      const std::vector<JobRow> rows,
      SelectJobs(transaction, "model = $1 AND state IN ($2, $3) LIMIT 1", {name, v1::Job::QUEUED, v1::Job::RUNNING}));
  return rows.empty() ? absl::OkStatus() : taken(absl::StrCat("is already being fitted by ", rows.front().job.id()));
}

Subscription JobQueue::OnChange(std::string id, std::function<void()> wake) {
  return store_.database.Listen(kChanged, OnlyFor(std::move(id), std::move(wake)));
}

absl::StatusOr<int64_t> JobQueue::RequestPreview(std::string_view id) {
  return store_.database.Write([&](Transaction& transaction) -> absl::StatusOr<int64_t> {
    INR_ASSIGN_OR_RETURN(JobRow row, SelectRunning(transaction, id));
    ++row.previews_requested;
    INR_RETURN_IF_ERROR(UpdateJob(transaction, row));
    transaction.Notify(kRequested, id);
    return row.previews_requested;
  });
}

absl::StatusOr<std::unique_ptr<Blob>> JobQueue::ReadPreview(std::string_view id, int64_t ticket) {
  return ReadIfAny([&](Transaction& transaction) -> absl::StatusOr<std::string> {
    INR_ASSIGN_OR_RETURN(const JobRow row, SelectRunning(transaction, id));
    return row.previews_served >= ticket ? row.preview : "";
  });
}

absl::StatusOr<std::optional<Lease>> JobQueue::Claim() {
  return store_.database.Write([&](Transaction& transaction) -> absl::StatusOr<std::optional<Lease>> {
    const absl::Time now = clock_();
    INR_RETURN_IF_ERROR(RevokeLeasesEndedBy(transaction, now));
    INR_ASSIGN_OR_RETURN(std::vector<JobRow> rows, SelectJobs(transaction, kOldestInState, {v1::Job::QUEUED}));
    if (rows.empty()) return std::nullopt;
    JobRow& row = rows.front();
    row.job.set_state(v1::Job::RUNNING);
    row.job.set_attempts(row.job.attempts() + 1);
    if (!row.job.has_start_time()) *row.job.mutable_start_time() = ToTimestamp(now);
    row.lease_end_time = now + kLeaseTerm;
    INR_RETURN_IF_ERROR(Save(transaction, row));
    return Lease{std::move(row.job)};
  });
}

Subscription JobQueue::OnWork(std::function<void()> wake) {
  return store_.database.Listen(kQueued, [wake = std::move(wake)](std::string_view) { wake(); });
}

Subscription JobQueue::OnRequest(const Lease& lease, std::function<void()> wake) {
  return store_.database.Listen(kRequested, OnlyFor(lease.job.id(), std::move(wake)));
}

absl::StatusOr<std::unique_ptr<Blob>> JobQueue::ReadInput(const Lease& lease, std::string_view name) {
  return ReadIfAny([&](Transaction& transaction) -> absl::StatusOr<std::string> {
    INR_RETURN_IF_ERROR(SelectLeased(transaction, lease).status());
    return SelectInput(transaction, lease.job.id(), name);
  });
}

absl::StatusOr<std::unique_ptr<Blob>> JobQueue::ReadCheckpoint(const Lease& lease) {
  return ReadIfAny([&](Transaction& transaction) -> absl::StatusOr<std::string> {
    INR_ASSIGN_OR_RETURN(const JobRow row, SelectLeased(transaction, lease));
    return row.checkpoint;
  });
}

absl::StatusOr<int64_t> JobQueue::Heartbeat(const Lease& lease, const v1::Progress& progress) {
  int64_t ticket = 0;
  INR_RETURN_IF_ERROR(ChangeLeased(lease, [&](Transaction&, JobRow& row) {
    SetProgress(row.job, progress);
    if (row.previews_requested > row.previews_served) ticket = row.previews_requested;
    return absl::OkStatus();
  }));
  return ticket;
}

absl::Status JobQueue::SaveCheckpoint(const Lease& lease, Draft& file) {
  return ChangeLeased(lease, [&](Transaction& transaction, JobRow& row) {
    row.lost_attempts = 0;
    return Replace(transaction, row.checkpoint, file);
  });
}

absl::Status JobQueue::SavePreview(const Lease& lease, int64_t ticket, Draft& file) {
  return ChangeLeased(lease, [&](Transaction& transaction, JobRow& row) {
    row.previews_served = ticket;
    return Replace(transaction, row.preview, file);
  });
}

absl::Status JobQueue::Complete(const Lease& lease, const v1::Progress& progress, v1::Model description, Draft& file) {
  absl::Status status = ChangeLeased(lease, [&](Transaction& transaction, JobRow& row) {
    SetProgress(row.job, progress);
    INR_RETURN_IF_ERROR(End(transaction, row, v1::Job::SUCCEEDED));
    description.set_name(row.job.model());
    description.set_size_bytes(file.size_bytes());
    description.set_job_id(row.job.id());
    *description.mutable_labels() = row.job.labels();
    *description.mutable_create_time() = row.job.end_time();
    SetExpiry(description, ToTime(row.job.end_time()), row.ttl);
    return store_.models.Put(transaction, description, file);
  });
  if (!absl::IsAborted(status)) return status;
  const absl::StatusOr<v1::Job> job = Get(lease.job.id());
  const bool repeated = job.ok() && job->state() == v1::Job::SUCCEEDED && job->attempts() == lease.job.attempts();
  return repeated ? absl::OkStatus() : status;
}

absl::Status JobQueue::Fail(const Lease& lease, std::string_view reason) {
  return ChangeLeased(lease, [&](Transaction& transaction, JobRow& row) {
    row.job.set_error(ShortAscii(reason));
    return End(transaction, row, v1::Job::FAILED);
  });
}

absl::Status JobQueue::GiveBack(const Lease& lease, const v1::Progress& progress) {
  return ChangeLeased(lease, [&](Transaction&, JobRow& row) {
    SetProgress(row.job, progress);
    row.job.set_state(v1::Job::QUEUED);
    return absl::OkStatus();
  });
}

absl::Status JobQueue::RevokeAllLeases() {
  return store_.database.Write(
      [&](Transaction& transaction) { return RevokeLeasesEndedBy(transaction, absl::InfiniteFuture()); });
}

absl::Status JobQueue::DeleteExpired() {
  return store_.database.Write([&](Transaction& transaction) {
    return transaction.Execute("DELETE FROM jobs WHERE expire_time <= $1", {absl::ToUnixMicros(clock_())});
  });
}

absl::StatusOr<JobQueue::Summary> JobQueue::Summarize() {
  return store_.database.Read([&](Transaction& transaction) -> absl::StatusOr<Summary> {
    Summary summary;
    INR_ASSIGN_OR_RETURN(const std::vector<Row> counts,
                         transaction.Query("SELECT state, COUNT(*) FROM jobs GROUP BY state", {}));
    for (const Row& row : counts) summary.jobs_by_state[static_cast<v1::Job::State>(row.Integer(0))] = row.Integer(1);
    INR_ASSIGN_OR_RETURN(const std::vector<JobRow> oldest, SelectJobs(transaction, kOldestInState, {v1::Job::QUEUED}));
    if (!oldest.empty()) summary.longest_wait = clock_() - ToTime(oldest.front().job.create_time());
    return summary;
  });
}

absl::Status JobQueue::HoldInputs(Transaction& transaction, std::string_view id, const Submission& submission) {
  std::vector<Draft*> drafts;
  for (const auto& [name, file] : submission.inputs) {
    Draft* const* draft = std::get_if<Draft*>(&file);
    const std::string& sha256 = draft != nullptr ? (*draft)->sha256() : std::get<std::string>(file);
    if (draft != nullptr) {
      drafts.push_back(*draft);
    } else {
      INR_RETURN_IF_ERROR(Annotate(store_.blobs.Retain(transaction, sha256), name));
    }
    INR_RETURN_IF_ERROR(InsertInput(transaction, id, name, sha256));
  }
  // Last, so that a stored file that has just been deleted leaves no draft behind.
  for (Draft* draft : drafts) INR_RETURN_IF_ERROR(store_.blobs.Adopt(transaction, *draft));
  return absl::OkStatus();
}

absl::Status JobQueue::ChangeLeased(const Lease& lease, absl::FunctionRef<absl::Status(Transaction&, JobRow&)> change) {
  return store_.database.Write([&](Transaction& transaction) {
    INR_ASSIGN_OR_RETURN(JobRow row, SelectLeased(transaction, lease));
    row.lease_end_time = clock_() + kLeaseTerm;
    INR_RETURN_IF_ERROR(change(transaction, row));
    return Save(transaction, row);
  });
}

absl::Status JobQueue::RevokeLeasesEndedBy(Transaction& transaction, absl::Time time) {
  INR_ASSIGN_OR_RETURN(std::vector<JobRow> rows, SelectJobs(transaction, "state = $1 AND lease_end_time <= $2",
                                                            {v1::Job::RUNNING, absl::ToUnixMicros(time)}));
  for (JobRow& row : rows) {
    ABSL_LOG(WARNING) << row.job.id() << ": the worker of attempt " << row.job.attempts() << " is gone";
    row.job.set_state(v1::Job::QUEUED);
    if (++row.lost_attempts >= kMaxLostAttempts) {
      row.job.set_error(absl::StrCat("the worker crashed, was killed or stalled ", row.lost_attempts,
                                     " times in a row while running this job; it may be running out of memory"));
      INR_RETURN_IF_ERROR(End(transaction, row, v1::Job::FAILED));
    }
    INR_RETURN_IF_ERROR(Save(transaction, row));
  }
  return absl::OkStatus();
}

absl::Status JobQueue::End(Transaction& transaction, JobRow& row, v1::Job::State state) {
  const absl::Time now = clock_();
  row.job.set_state(state);
  *row.job.mutable_end_time() = ToTimestamp(now);
  SetExpiry(row.job, now, row.ttl);
  if (row.job.has_progress()) row.job.mutable_progress()->clear_seconds_left();
  INR_ASSIGN_OR_RETURN(std::vector<std::string> held, DeleteInputs(transaction, row.job.id()));
  held.push_back(std::exchange(row.checkpoint, ""));
  held.push_back(std::exchange(row.preview, ""));
  for (const std::string& sha256 : held) INR_RETURN_IF_ERROR(store_.blobs.Release(transaction, sha256));
  return absl::OkStatus();
}

absl::Status JobQueue::Replace(Transaction& transaction, std::string& sha256, Draft& file) {
  INR_RETURN_IF_ERROR(store_.blobs.Adopt(transaction, file));
  return store_.blobs.Release(transaction, std::exchange(sha256, file.sha256()));
}

absl::StatusOr<std::unique_ptr<Blob>> JobQueue::ReadIfAny(
    absl::FunctionRef<absl::StatusOr<std::string>(Transaction&)> find) {
  // A job's file is only ever replaced, until the job ends and `find` fails.
  INR_ASSIGN_OR_RETURN(const std::string sha256, store_.database.Read(find));
  if (sha256.empty()) return nullptr;
  return store_.blobs.Read(find);
}

}  // namespace inr
