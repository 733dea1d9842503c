#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "client/cpp/client.h"
#include "server/base/status.h"

namespace inr::client {

// Uploads that are deleted with this object, even after a stop.
class TemporarySignals {
 public:
  // A signal expires by itself after `ttl` if this process dies, or if deleting it fails.
  explicit TemporarySignals(Client client, absl::Duration ttl = absl::Hours(1)) : client_(std::move(client)) {
    request_.mutable_ttl()->set_seconds(absl::ToInt64Seconds(ttl));
  }
  // For signals that may be kept. `request` gives their labels and their lifetime.
  TemporarySignals(Client client, v1::UploadSignalRequest request)
      : client_(std::move(client)), request_(std::move(request)) {}
  TemporarySignals(const TemporarySignals&) = delete;
  TemporarySignals& operator=(const TemporarySignals&) = delete;

  ~TemporarySignals() {
    for (const std::string& id : ids_) client_.StoppedBy({}).DeleteSignal(id).IgnoreError();
  }

  // An error begins with `what`.
  absl::StatusOr<v1::Signal> Upload(std::string_view what, const Content& file) {
    absl::StatusOr<v1::Signal> signal = client_.UploadSignal(file, request_);
    INR_RETURN_IF_ERROR(Annotate(signal.status(), what));
    ids_.push_back(signal->id());
    return signal;
  }

  // Leaves the signals uploaded so far on the server.
  void Keep() { ids_.clear(); }

 private:
  Client client_;
  v1::UploadSignalRequest request_;
  std::vector<std::string> ids_;
};

}  // namespace inr::client
