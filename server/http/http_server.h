#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace httplib {
class Server;
}

namespace inr {

// Serves /metrics and /healthz until it is destroyed.
class HttpServer {
 public:
  // Called from the server's threads. An error is answered with 503 and its message.
  struct Handlers {
    std::function<absl::StatusOr<std::string>()> metrics;
    std::function<absl::Status()> health;
  };

  // Port 0 picks a free port. UNAVAILABLE if the address cannot be had alone.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& host, int port, Handlers handlers);
  ~HttpServer();

  int port() const { return port_; }

 private:
  explicit HttpServer(Handlers handlers);

  Handlers handlers_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace inr
