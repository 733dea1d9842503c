// What each command does. Results go to standard output; the caller reports an error.
#pragma once

#include <stop_token>

#include "absl/status/status.h"

#include "client/cli/arguments.h"

namespace inr::client {
class Client;
}

namespace inr::cli {

struct Invocation {
  const Arguments& arguments;
  // Its calls end when `interrupt` is requested.
  const client::Client& client;
  std::stop_token interrupt;
};

using Command = absl::Status (*)(const Invocation&);

absl::Status Fit(const Invocation& invocation);
absl::Status Upscale(const Invocation& invocation);
absl::Status Render(const Invocation& invocation);
absl::Status RenderViews(const Invocation& invocation);
absl::Status Mesh(const Invocation& invocation);
absl::Status Query(const Invocation& invocation);
absl::Status Evaluate(const Invocation& invocation);
absl::Status Compare(const Invocation& invocation);

absl::Status ListJobs(const Invocation& invocation);
absl::Status GetJob(const Invocation& invocation);
absl::Status WatchJob(const Invocation& invocation);
absl::Status WaitForJob(const Invocation& invocation);
absl::Status CancelJob(const Invocation& invocation);
absl::Status DeleteJob(const Invocation& invocation);

absl::Status UploadSignal(const Invocation& invocation);
absl::Status ListSignals(const Invocation& invocation);
absl::Status GetSignal(const Invocation& invocation);
absl::Status DeleteSignal(const Invocation& invocation);

absl::Status ListModels(const Invocation& invocation);
absl::Status GetModel(const Invocation& invocation);
absl::Status DeleteModel(const Invocation& invocation);
absl::Status ExportModel(const Invocation& invocation);
absl::Status ImportModel(const Invocation& invocation);

absl::Status ListArchitectures(const Invocation& invocation);

}  // namespace inr::cli
