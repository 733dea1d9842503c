#pragma once

#include <stop_token>

#include "server/worker/attempt.h"

namespace inr {

// Runs the queue's jobs one after another, each on the whole device, until a stop is requested.
void RunWorker(const WorkerContext& context, const std::stop_token& stop);

}  // namespace inr
