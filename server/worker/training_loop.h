// The loop that every fit runs, for a job or for a caller who waits.
#pragma once

#include <functional>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "inr/v1/job.pb.h"

#include "server/metrics/metrics.h"
#include "server/training/fit.h"
#include "server/worker/periodic_task.h"

namespace inr {

// Passes on the latest progress several times a second, from a thread of its own: training never waits for a disk or a
// client, and reports go on through a long step. Thread-safe.
class ProgressReporter {
 public:
  // An error ends the reports, and the training.
  using Report = std::function<absl::Status(const v1::Progress&)>;

  ProgressReporter(v1::Progress initial, Report report);

  void Update(const v1::Progress& progress);
  void ReportNow() { task_.Wake(); }
  // The error of a report, if one has failed.
  absl::Status status() const;

 private:
  void ReportLatest();

  const Report report_;
  mutable absl::Mutex mutex_;
  v1::Progress latest_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  PeriodicTask task_;
};

// Advances `fit` in short slices until it is done, or until it, a report or `before_slice` fails.
absl::Status TrainUntilDone(Fit& fit, ProgressReporter& reporter, Metrics& metrics,
                            absl::FunctionRef<absl::Status()> before_slice);

}  // namespace inr
