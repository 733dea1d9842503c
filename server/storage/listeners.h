#pragma once

#include <functional>
#include <list>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace inr {

// Passes notifications to those in this process who listen on their channel. Thread-safe.
class Listeners {
 public:
  // Must be quick, and must use neither the database nor the listeners.
  using Callback = std::function<void(std::string_view payload)>;

  // Listens for as long as it lives. `channel` is a constant.
  class Subscription {
   public:
    Subscription(Listeners& listeners, std::string_view channel, Callback callback);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    friend class Listeners;

    Listeners& listeners_;
    std::string_view channel_;
    Callback callback_;
  };

  void Deliver(std::string_view channel, std::string_view payload);

 private:
  absl::Mutex mutex_;
  std::list<const Subscription*> subscriptions_ ABSL_GUARDED_BY(mutex_);
};

using Subscription = Listeners::Subscription;

}  // namespace inr
