#pragma once

#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace inr {

// Lets one thread compute on while a second one waits for a disk or a socket, one task at a time. The second thread
// starts with the first task.
class BackgroundTask {
 public:
  // Finishes the current task.
  ~BackgroundTask();

  // Requires !busy().
  void Start(absl::AnyInvocable<absl::Status()> task);
  bool busy() const;
  // Returns the latest task's result, once there is one. OK if there was no task.
  absl::Status Wait();

 private:
  void Work();

  mutable absl::Mutex mutex_;
  absl::AnyInvocable<absl::Status()> task_ ABSL_GUARDED_BY(mutex_);
  absl::Status result_ ABSL_GUARDED_BY(mutex_);
  bool idle_ ABSL_GUARDED_BY(mutex_) = true;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace inr
