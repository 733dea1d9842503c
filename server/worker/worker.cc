#include "server/worker/worker.h"

#include <optional>

#include "absl/log/absl_log.h"

#include "server/worker/event.h"

namespace inr {
namespace {

// A new job wakes the worker at once, but nothing announces that a lease has run out.
constexpr absl::Duration kIdleCheckInterval = absl::Seconds(5);

}  // namespace

void RunWorker(const WorkerContext& context, const std::stop_token& stop) {
  Event work;
  const Subscription subscription = context.queue.OnWork([&] { work.Set(); });
  while (!stop.stop_requested()) {
    const absl::StatusOr<std::optional<Lease>> claim = context.queue.Claim();
    ABSL_LOG_IF(WARNING, !claim.ok()) << "cannot claim a job: " << claim.status();
    const std::optional<Lease> lease = claim.value_or(std::nullopt);
    if (!lease) {
      work.Wait(kIdleCheckInterval, stop);
      continue;
    }
    if (lease->job.attempts() == 1) {
      context.metrics.RecordQueueWait(ToTime(lease->job.start_time()) - ToTime(lease->job.create_time()));
    }
    RunAttempt(context, *lease, stop);
  }
}

}  // namespace inr
