#pragma once

#include <functional>
#include <thread>

#include "absl/time/time.h"

#include "server/worker/event.h"

namespace inr {

// Runs a task on a thread of its own after every pause of `interval`, until it is destroyed.
class PeriodicTask {
 public:
  PeriodicTask(absl::Duration interval, std::function<void()> task);

  // Cuts the current pause short, or else the next. Thread-safe.
  void Wake() { wake_.Set(); }

 private:
  Event wake_;
  std::jthread thread_;
};

}  // namespace inr
