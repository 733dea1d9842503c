#pragma once

#include <memory>

#include "server/tasks/task.h"

namespace inr {

// Fits a RadianceField to posed photographs. Throws std::invalid_argument if they show no scene.
std::unique_ptr<SignalTask> MakeRadianceTask(Signal signal, const Backend& backend, const TaskOptions& options);

}  // namespace inr
