#pragma once

#include <atomic>
#include <cstdint>

#include "absl/time/time.h"

#include "server/storage/clock.h"

namespace inr {

// A clock that moves only when told to. Thread-safe.
class TestClock {
 public:
  absl::Time now() const { return absl::FromUnixSeconds(1'700'000'000) + absl::Microseconds(elapsed_.load()); }
  void Advance(absl::Duration duration) { elapsed_ += absl::ToInt64Microseconds(duration); }

  Clock AsClock() const {
    return [this] { return now(); };
  }

 private:
  std::atomic<int64_t> elapsed_ = 0;
};

}  // namespace inr
