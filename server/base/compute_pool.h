#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace inr {

// The cores that this process may use: its affinity mask, capped by its container's CPU quota.
int AvailableCores();

// The one set of threads that all numerical work shares. Thread-safe.
class ComputePool {
 public:
  // Queries are served first: a training task starts only when no query has a task waiting.
  enum class Priority : uint8_t { kQuery, kTraining };

  // Starts `threads` - 1 threads; whoever calls ParallelFor is the last.
  explicit ComputePool(int threads);
  ~ComputePool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs task(0) to task(count - 1) in any order and returns when all have. Tasks should take well under a
  // millisecond, and must not call ParallelFor. If one throws, the first exception is rethrown here.
  void ParallelFor(int64_t count, Priority priority, absl::FunctionRef<void(int64_t)> task);

 private:
  struct Loop;

  void Work();
  void RunNextTaskOf(Loop& loop) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  absl::CondVar work_arrived_;
  // Loops with tasks not yet started, queries first.
  std::list<Loop*> loops_ ABSL_GUARDED_BY(mutex_);
  // The size of loops_, for threads that poll.
  std::atomic<int> waiting_loops_ = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> workers_;
};

// A pool together with the priority to use it at. Cheap to copy.
struct Compute {
  ComputePool* pool;
  ComputePool::Priority priority;

  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) const {
    pool->ParallelFor(count, priority, task);
  }
};

}  // namespace inr
