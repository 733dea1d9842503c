#include "server/worker/training_loop.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"

#include "server/base/status.h"

namespace inr {
namespace {

constexpr absl::Duration kReportInterval = absl::Milliseconds(150);
// Bounds how long a cancellation or a request for a preview goes unnoticed.
constexpr absl::Duration kSlice = absl::Milliseconds(40);

}  // namespace

ProgressReporter::ProgressReporter(v1::Progress initial, Report report)
    : report_(std::move(report)), latest_(std::move(initial)), task_(kReportInterval, [this] { ReportLatest(); }) {}

void ProgressReporter::Update(const v1::Progress& progress) {
  const absl::MutexLock lock(mutex_);
  latest_ = progress;
}

absl::Status ProgressReporter::status() const {
  const absl::MutexLock lock(mutex_);
  return status_;
}

void ProgressReporter::ReportLatest() {
  v1::Progress progress;
  {
    const absl::MutexLock lock(mutex_);
    if (!status_.ok()) return;
    progress = latest_;
  }
  absl::Status status = report_(progress);
  const absl::MutexLock lock(mutex_);
  status_ = std::move(status);
}

absl::Status TrainUntilDone(Fit& fit, ProgressReporter& reporter, Metrics& metrics,
                            absl::FunctionRef<absl::Status()> before_slice) {
  int64_t samples = fit.samples();
  int64_t rate = 0;
  const absl::Cleanup withdraw_rate = [&] { metrics.AddTrainingRate(-rate); };
  while (!fit.done()) {
    INR_RETURN_IF_ERROR(reporter.status());
    INR_RETURN_IF_ERROR(before_slice());
    INR_RETURN_IF_ERROR(fit.Advance(kSlice));
    const v1::Progress progress = fit.progress();
    reporter.Update(progress);
    metrics.AddTrainingSamples(fit.samples() - std::exchange(samples, fit.samples()));
    const int64_t earlier_rate = std::exchange(rate, std::llround(progress.samples_per_second()));
    metrics.AddTrainingRate(rate - earlier_rate);
  }
  return reporter.status();
}

}  // namespace inr
