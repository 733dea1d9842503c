#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"

#include "server/queue/input_names.h"
#include "server/storage/clock.h"
#include "server/storage/paging.h"
#include "server/storage/store.h"

namespace inr {

struct JobRow;

inline bool HasEnded(const v1::Job& job) { return job.state() != v1::Job::QUEUED && job.state() != v1::Job::RUNNING; }

// A fit to be queued. The caller has checked it.
struct Submission {
  // Gives the options, the labels and the model's name, which if empty becomes a unique one.
  v1::Job job;
  // The files that the job holds until it ends, by the names in input_names.h: each the digest of a stored file, or a
  // synced draft.
  std::map<std::string_view, std::variant<std::string, Draft*>> inputs;
  bool replace = false;
  std::string request_id;
  absl::Duration ttl = absl::InfiniteDuration();
};

// The right to run a job. Its number of attempts is the fencing token.
struct Lease {
  v1::Job job;  // As it was when claimed.
};

// Hands stored jobs to workers, at least once each, and publishes each job's model at most once. Thread-safe. A call
// that returns OK is already on disk.
class JobQueue {
 public:
  // A lease lasts this long after its last heartbeat.
  static constexpr absl::Duration kLeaseTerm = absl::Seconds(30);
  // A job fails once its worker has vanished this many times with no new checkpoint in between.
  static constexpr int kMaxLostAttempts = 3;

  struct Summary {
    std::map<v1::Job::State, int64_t> jobs_by_state;
    absl::Duration longest_wait;  // The age of the oldest queued job.
  };

  JobQueue(Store& store, Clock clock) : store_(store), clock_(std::move(clock)) {}

  // For clients. An unknown id is NOT_FOUND.

  // Queues the job and reserves its model's name, or returns the job that has the same request id.
  absl::StatusOr<v1::Job> Submit(const Submission& submission);
  absl::StatusOr<std::optional<v1::Job>> FindByRequestId(std::string_view request_id);
  absl::StatusOr<v1::Job> Get(std::string_view id);
  // STATE_UNSPECIFIED lists all.
  absl::StatusOr<Page<v1::Job>> List(const PageRequest& request, v1::Job::State state);
  // Safe to repeat. FAILED_PRECONDITION if the job has succeeded or failed.
  absl::StatusOr<v1::Job> Cancel(std::string_view id);
  // FAILED_PRECONDITION unless the job has ended.
  absl::Status Delete(std::string_view id);
  // ALREADY_EXISTS if a model or an unfinished job has the name.
  absl::Status CheckModelNameIsFree(Transaction& transaction, std::string_view name);
  // Calls `wake` whenever the job may have changed.
  Subscription OnChange(std::string id, std::function<void()> wake);

  // Asks the job's worker for its latest weights, and returns a ticket. FAILED_PRECONDITION unless the job is running.
  absl::StatusOr<int64_t> RequestPreview(std::string_view id);
  // A model file written after the ticket was issued, or null until there is one. FAILED_PRECONDITION as above.
  absl::StatusOr<std::unique_ptr<Blob>> ReadPreview(std::string_view id, int64_t ticket);

  // For workers. A call with a lease is ABORTED, and changes nothing, if the job was cancelled or taken away.

  // Leases the oldest waiting job, or returns nullopt if none waits. An expired lease frees its job.
  absl::StatusOr<std::optional<Lease>> Claim();
  // Calls `wake` whenever a job is queued.
  Subscription OnWork(std::function<void()> wake);
  // Calls `wake` whenever a heartbeat has something new to learn.
  Subscription OnRequest(const Lease& lease, std::function<void()> wake);

  // Each is null if there is none.
  absl::StatusOr<std::unique_ptr<Blob>> ReadInput(const Lease& lease, std::string_view name);
  absl::StatusOr<std::unique_ptr<Blob>> ReadCheckpoint(const Lease& lease);

  // Renews the lease and records progress. Returns the newest ticket that waits for a preview, or 0.
  absl::StatusOr<int64_t> Heartbeat(const Lease& lease, const v1::Progress& progress);
  // Here and below, `file` is synced.
  absl::Status SaveCheckpoint(const Lease& lease, Draft& file);
  absl::Status SavePreview(const Lease& lease, int64_t ticket, Draft& file);
  // Marks the job succeeded and publishes its model, both or neither. Safe to repeat.
  absl::Status Complete(const Lease& lease, const v1::Progress& progress, v1::Model description, Draft& file);
  absl::Status Fail(const Lease& lease, std::string_view reason);
  // Puts the job back at its place in the queue. This does not count as a lost attempt.
  absl::Status GiveBack(const Lease& lease, const v1::Progress& progress);

  // For upkeep.

  // Frees every running job at once. Only for a caller who knows that all workers are dead.
  absl::Status RevokeAllLeases();
  absl::Status DeleteExpired();
  absl::StatusOr<Summary> Summarize();

 private:
  absl::Status HoldInputs(Transaction& transaction, std::string_view id, const Submission& submission);
  // Applies `change` to the leased job and stores the result, in one transaction.
  absl::Status ChangeLeased(const Lease& lease, absl::FunctionRef<absl::Status(Transaction&, JobRow&)> change);
  absl::Status RevokeLeasesEndedBy(Transaction& transaction, absl::Time time);
  // Moves the job to a final state and lets go of its files.
  absl::Status End(Transaction& transaction, JobRow& row, v1::Job::State state);
  // Makes `sha256` refer to `file` in place of what it did.
  absl::Status Replace(Transaction& transaction, std::string& sha256, Draft& file);
  // Null if `find` returns no digest.
  absl::StatusOr<std::unique_ptr<Blob>> ReadIfAny(absl::FunctionRef<absl::StatusOr<std::string>(Transaction&)> find);

  Store& store_;
  Clock clock_;
};

}  // namespace inr
