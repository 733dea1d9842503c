#include "server/worker/checkpoint_schedule.h"

#include <utility>

namespace inr {
namespace {

constexpr absl::Duration kShortestInterval = absl::Seconds(2);
constexpr double kTimeShare = 0.03;
// For hashing a checkpoint and copying it to the page cache.
constexpr double kGuessedBytesPerSecond = 500e6;
// This close to the end a checkpoint saves little, and its sync would delay the model's.
constexpr absl::Duration kLastStretch = absl::Milliseconds(500);

}  // namespace

bool CheckpointSchedule::IsDue(absl::Time now, absl::Duration training_left, absl::FunctionRef<int64_t()> size_bytes) {
  if (now - last_ < kShortestInterval || training_left < kLastStretch) return false;
  if (!std::exchange(cost_known_, true)) cost_ = absl::Seconds(size_bytes() / kGuessedBytesPerSecond);
  return (now - last_) * kTimeShare >= cost_;
}

void CheckpointSchedule::Record(absl::Time start, absl::Time end) {
  last_ = end;
  cost_ = end - start;
  cost_known_ = true;
}

}  // namespace inr
