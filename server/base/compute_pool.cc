#include "server/base/compute_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <fstream>

#include "server/base/checked_size.h"

namespace inr {
namespace {

// A training step is several loops of a few hundred microseconds each, and waking a sleeping thread costs a tenth of
// that. So a thread polls this long before it sleeps, giving way to any other thread that can run.
constexpr std::chrono::microseconds kPollTime(200);

bool PollUntil(absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

int AvailableCores() {
  cpu_set_t affinity;
  int64_t cores = sched_getaffinity(0, sizeof(affinity), &affinity) == 0 ? CPU_COUNT(&affinity)
                                                                         : std::thread::hardware_concurrency();
  int64_t quota = 0;
  int64_t period = 0;
  // "max 100000" where there is no quota, which does not parse.
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0) {
    cores = std::min(cores, CeilDiv(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

// Lives on its caller's stack. Written under the pool's mutex.
struct ComputePool::Loop {
  absl::FunctionRef<void(int64_t)> task;
  int64_t count;
  Priority priority;
  int64_t started = 0;
  std::atomic<int64_t> finished = 0;
  std::exception_ptr exception;
  absl::CondVar all_finished;
};

ComputePool::ComputePool(int threads) {
  for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { Work(); });
}

ComputePool::~ComputePool() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  work_arrived_.SignalAll();
}

void ComputePool::ParallelFor(int64_t count, Priority priority, absl::FunctionRef<void(int64_t)> task) {
  if (count <= 1) {
    if (count == 1) task(0);
    return;
  }
  Loop loop{.task = task, .count = count, .priority = priority};
  {
    const absl::MutexLock lock(mutex_);
    loops_.insert(std::ranges::find_if(loops_, [&](const Loop* other) { return other->priority > priority; }), &loop);
    ++waiting_loops_;
    work_arrived_.SignalAll();
    while (loop.started < count) RunNextTaskOf(loops_.front()->priority < priority ? *loops_.front() : loop);
  }
  PollUntil([&] { return loop.finished == count; });
  const absl::MutexLock lock(mutex_);
  while (loop.finished < count) loop.all_finished.Wait(&mutex_);
  if (loop.exception) std::rethrow_exception(loop.exception);
}

void ComputePool::Work() {
  while (true) {
    const bool found_work = PollUntil([this] { return waiting_loops_ > 0; });
    const absl::MutexLock lock(mutex_);
    while (!found_work && loops_.empty() && !stopping_) work_arrived_.Wait(&mutex_);
    if (stopping_) return;
    while (!loops_.empty()) RunNextTaskOf(*loops_.front());
  }
}

void ComputePool::RunNextTaskOf(Loop& loop) {
  const int64_t index = loop.started++;
  if (loop.started == loop.count) {
    loops_.remove(&loop);
    --waiting_loops_;
  }
  mutex_.unlock();
  std::exception_ptr exception;
  try {
    loop.task(index);
  } catch (...) {
    exception = std::current_exception();
  }
  mutex_.lock();
  if (!loop.exception) loop.exception = exception;
  if (++loop.finished == loop.count) loop.all_finished.Signal();
}

}  // namespace inr
