// The `inr` command. docs/cli.md is its manual.
#include <malloc.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <string_view>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_replace.h"

#include "client/cli/command_line.h"
#include "client/cli/interrupts.h"
#include "client/cpp/client.h"

namespace inr::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kUsageError = 2;
constexpr int kInterrupted = 130;

// Skips all destructors, since shutting gRPC down takes longer than most commands do.
[[noreturn]] void Exit(int code, std::string_view cause = {}) {
  std::cout.flush();
  if (code != EXIT_SUCCESS) std::cerr << "inr: " + absl::StrReplaceAll(cause, {{"\n", " "}}) + "\n";
  std::_Exit(code);
}

[[noreturn]] void Run(int argc, const char* const* argv) {
  Arguments arguments;
  arguments.server = client::kDefaultAddress;
  const absl::StatusOr<Command> command = ParseCommandLine(argc, argv, arguments);
  if (!command.ok()) Exit(kUsageError, command.status().message());
  if (*command == nullptr) Exit(EXIT_SUCCESS);

  // gRPC logs what it also returns, and a failure is reported in one line.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  const std::stop_token interrupt = StopOnInterrupt();
  const client::Client client = client::Client({.address = arguments.server}).StoppedBy(interrupt);
  const absl::Status status = (*command)({arguments, client, interrupt});
  if (status.ok()) Exit(EXIT_SUCCESS);
  if (interrupt.stop_requested()) Exit(kInterrupted, absl::IsCancelled(status) ? "interrupted" : status.message());
  Exit(kFailed, status.message().empty() ? absl::StatusCodeToString(status.code()) : status.message());
}

}  // namespace
}  // namespace inr::cli

int main(int argc, char** argv) {
  // Otherwise the buffers of a large download go back to the kernel and are cleared again for every message.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);  // NOLINT(concurrency-mt-unsafe): no thread has started.
  try {
    inr::cli::Run(argc, argv);
  } catch (const std::exception& error) {
    inr::cli::Exit(inr::cli::kFailed, error.what());
  }
}
