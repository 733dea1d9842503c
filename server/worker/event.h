#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "absl/time/time.h"

namespace inr {

// Wakes one waiting thread. A Set with no one waiting is kept for the next Wait. Thread-safe.
class Event {
 public:
  void Set();
  // Returns true once set, and clears the event; false after `timeout`, or when a stop is requested.
  bool Wait(absl::Duration timeout, const std::stop_token& stop = {});

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool set_ = false;
};

}  // namespace inr
