#include "server/api/slots.h"

#include "server/base/status.h"

namespace inr {

void Slots::Release::operator()(Slots* slots) const {
  const absl::MutexLock lock(slots->mutex_);
  --slots->taken_;
  slots->released_.Signal();
}

absl::StatusOr<Slots::Slot> Slots::Take() {
  const absl::MutexLock lock(mutex_);
  if (taken_ == count_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server is at its limit of ", count_, " ", what_, " at once: try again later"));
  }
  ++taken_;
  return Slot(this);
}

absl::StatusOr<Slots::Slot> Slots::Await(const Caller& caller) {
  while (true) {
    INR_RETURN_IF_ERROR(caller.CheckActive());
    const absl::MutexLock lock(mutex_);
    if (taken_ == count_) released_.WaitWithTimeout(&mutex_, Caller::kCheckInterval);
    if (taken_ < count_) {
      ++taken_;
      return Slot(this);
    }
  }
}

}  // namespace inr
