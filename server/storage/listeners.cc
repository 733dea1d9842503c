#include "server/storage/listeners.h"

#include <utility>

namespace inr {

Listeners::Subscription::Subscription(Listeners& listeners, std::string_view channel, Callback callback)
    : listeners_(listeners), channel_(channel), callback_(std::move(callback)) {
  const absl::MutexLock lock(listeners_.mutex_);
  listeners_.subscriptions_.push_back(this);
}

Listeners::Subscription::~Subscription() {
  const absl::MutexLock lock(listeners_.mutex_);
  listeners_.subscriptions_.remove(this);
}

void Listeners::Deliver(std::string_view channel, std::string_view payload) {
  const absl::MutexLock lock(mutex_);
  for (const Subscription* subscription : subscriptions_) {
    if (subscription->channel_ == channel) subscription->callback_(payload);
  }
}

}  // namespace inr
