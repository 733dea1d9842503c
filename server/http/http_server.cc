#include "server/http/http_server.h"

#include <httplib.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace inr {
namespace {

constexpr int kThreads = 4;
constexpr int kMaxWaitingConnections = 64;
// A silent client holds a thread, and delays a shutdown, no longer than this.
constexpr int kTimeoutSeconds = 2;

void Answer(const absl::StatusOr<std::string>& body, const char* content_type, httplib::Response& response) {
  if (body.ok()) {
    response.set_content(*body, content_type);
  } else {
    response.status = httplib::StatusCode::ServiceUnavailable_503;
    response.set_content(absl::StrCat(body.status().message(), "\n"), "text/plain");
  }
}

}  // namespace

HttpServer::HttpServer(Handlers handlers)
    : handlers_(std::move(handlers)), server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads, kThreads, kMaxWaitingConnections); };
  // In place of the default, SO_REUSEPORT, which lets a second server share the port.
  server_->set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(kTimeoutSeconds);
  server_->set_read_timeout(kTimeoutSeconds);
  server_->set_write_timeout(kTimeoutSeconds);
  server_->set_payload_max_length(1024);
  server_->Get("/metrics", [this](const httplib::Request&, httplib::Response& response) {
    Answer(handlers_.metrics(), "text/plain; version=0.0.4; charset=utf-8", response);
  });
  server_->Get("/healthz", [this](const httplib::Request&, httplib::Response& response) {
    const absl::Status health = handlers_.health();
    Answer(health.ok() ? absl::StatusOr<std::string>("ok\n") : health, "text/plain", response);
  });
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port, Handlers handlers) {
  std::unique_ptr<HttpServer> http(new HttpServer(std::move(handlers)));
  httplib::Server& server = *http->server_;
  if (port == 0) {
    http->port_ = server.bind_to_any_port(host);
  } else if (server.bind_to_port(host, port)) {
    http->port_ = port;
  }
  if (http->port_ <= 0) return absl::UnavailableError("the address is in use, or is not one of this machine's");
  http->thread_ = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
  return http;
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace inr
