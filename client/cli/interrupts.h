#pragma once

#include <stop_token>

namespace inr::cli {

// Turns the first SIGINT or SIGTERM into a stop request, so that a command can clean up. A second ends the process.
// Call once, before any thread is started.
std::stop_token StopOnInterrupt();

}  // namespace inr::cli
