#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "server/api/api_context.h"

namespace inr {

// Serves inr.v1, reflection and health over gRPC. Free of gRPC's headers.
class RpcServer {
 public:
  // `address` is HOST:PORT, where port 0 picks a free port. UNAVAILABLE if the address cannot be had alone.
  // `api_context` must outlive the server.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const std::string& address, const ApiContext& api_context);
  // Reports NOT_SERVING, ends the calls in progress, and waits for their handlers.
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
  // Cancels the streams whose client has neither sent nor read for minutes. Thread-safe.
  virtual void CancelStalledStreams() = 0;
};

}  // namespace inr
