#pragma once

#include <functional>
#include <stop_token>

#include "server/metrics/metrics.h"
#include "server/queue/job_queue.h"
#include "server/storage/blobs.h"
#include "server/storage/clock.h"
#include "server/tensors/device.h"
#include "server/training/fit.h"

namespace inr {

// What a worker works with.
struct WorkerContext {
  JobQueue& queue;
  Blobs& blobs;
  const Device& device;
  Metrics& metrics;
  Clock clock;
  std::function<decltype(Fit::Create)> create_fit = Fit::Create;
};

// Runs the leased job from its latest checkpoint until it succeeds, fails or is taken away, and tells the queue. On a
// stop request it saves a checkpoint and gives the job back.
void RunAttempt(const WorkerContext& context, const Lease& lease, const std::stop_token& stop);

}  // namespace inr
