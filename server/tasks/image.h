#pragma once

#include <memory>

#include "server/tasks/task.h"

namespace inr {

// Fits a picture's pixels as samples of the field at their centres, by mean squared error. Throws
// std::invalid_argument if the hold-out leaves no pixel.
std::unique_ptr<SignalTask> MakeImageTask(Signal signal, const Backend& backend, const TaskOptions& options = {});

}  // namespace inr
