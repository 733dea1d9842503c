#pragma once

#include <memory>

#include "server/tasks/task.h"

namespace inr {

// Fits a picture's pixels as samples of the field at their centres, by mean squared error.
std::unique_ptr<SignalTask> MakeImageTask(Signal signal, const Backend& backend);

}  // namespace inr
