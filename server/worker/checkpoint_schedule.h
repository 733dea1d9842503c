#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace inr {

// Says when to checkpoint: every two seconds, or as much less often as keeps the cost to 3% of the training time.
class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(absl::Time start) : last_(start) {}

  // `size_bytes` measures a checkpoint. It is called once, to guess what the first will cost.
  bool IsDue(absl::Time now, absl::Duration training_left, absl::FunctionRef<int64_t()> size_bytes);
  // Notes that a checkpoint held training up from `start` to `end`.
  void Record(absl::Time start, absl::Time end);

 private:
  absl::Time last_;
  absl::Duration cost_;
  bool cost_known_ = false;
};

}  // namespace inr
