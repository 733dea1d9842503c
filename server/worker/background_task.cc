#include "server/worker/background_task.h"

#include <utility>

#include "absl/log/absl_check.h"

namespace inr {

BackgroundTask::~BackgroundTask() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void BackgroundTask::Start(absl::AnyInvocable<absl::Status()> task) {
  if (!thread_.joinable()) thread_ = std::jthread([this] { Work(); });
  const absl::MutexLock lock(mutex_);
  ABSL_CHECK(idle_);
  task_ = std::move(task);
  idle_ = false;
}

bool BackgroundTask::busy() const {
  const absl::MutexLock lock(mutex_);
  return !idle_;
}

absl::Status BackgroundTask::Wait() {
  const absl::MutexLock lock(mutex_, absl::Condition(&idle_));
  return result_;
}

void BackgroundTask::Work() {
  const auto has_news = [this] { return !idle_ || stopping_; };
  const absl::MutexLock lock(mutex_);
  while (true) {
    mutex_.Await(absl::Condition(&has_news));
    if (idle_) return;
    absl::AnyInvocable<absl::Status()> task = std::exchange(task_, nullptr);
    mutex_.unlock();
    absl::Status result = task();
    task = nullptr;
    mutex_.lock();
    result_ = std::move(result);
    idle_ = true;
  }
}

}  // namespace inr
