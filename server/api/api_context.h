#pragma once

#include "server/api/intake.h"
#include "server/metrics/metrics.h"
#include "server/queue/job_queue.h"
#include "server/serving/model_cache.h"
#include "server/storage/clock.h"
#include "server/storage/store.h"
#include "server/tensors/device.h"

namespace inr {

// What the API is served from. The classes that take it are thread-safe, and do what proto/inr/v1 says of their calls.
struct ApiContext {
  Store& store;
  JobQueue& queue;
  ModelCache& cache;
  Intake& intake;
  const Device& device;
  Metrics& metrics;
  Clock clock;
};

}  // namespace inr
