#include "server/worker/periodic_task.h"

#include <stop_token>
#include <utility>

namespace inr {

PeriodicTask::PeriodicTask(absl::Duration interval, std::function<void()> task)
    : thread_([this, interval, task = std::move(task)](const std::stop_token& stop) {
        while (true) {
          wake_.Wait(interval, stop);
          if (stop.stop_requested()) return;
          task();
        }
      }) {}

}  // namespace inr
