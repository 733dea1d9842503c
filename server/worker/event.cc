#include "server/worker/event.h"

#include <utility>

namespace inr {

void Event::Set() {
  const std::scoped_lock lock(mutex_);
  set_ = true;
  changed_.notify_one();
}

bool Event::Wait(absl::Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(timeout), [this] { return set_; });
  return std::exchange(set_, false);
}

}  // namespace inr
