#pragma once

#include <memory>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

#include "server/api/call.h"

namespace inr {

// Bounds how many do something at once. Thread-safe.
class Slots {
  struct Release {
    void operator()(Slots* slots) const;
  };

 public:
  // Held until it is destroyed.
  using Slot = std::unique_ptr<Slots, Release>;

  // `what` is a constant, in the plural.
  Slots(int count, std::string_view what) : count_(count), what_(what) {}

  // RESOURCE_EXHAUSTED if all are taken.
  absl::StatusOr<Slot> Take();
  // Waits for as long as the caller does.
  absl::StatusOr<Slot> Await(const Caller& caller);

 private:
  const int count_;
  const std::string_view what_;
  absl::Mutex mutex_;
  absl::CondVar released_;
  int taken_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace inr
