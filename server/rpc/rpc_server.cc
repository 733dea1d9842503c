#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <vector>

#include "grpc/health/v1/health.pb.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace inr {
namespace {

// For handlers to notice the stop and tell their callers, before the calls are cut off.
constexpr std::chrono::milliseconds kShutdownGrace(500);

void ConfigureTransport(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(limits::kMessageBytes);
  // Finds vanished clients, and lets clients look for a vanished server.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  // With the default of two, a caller who sends one call after another keeps starting and ending threads.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8);
}

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(const ApiContext& api_context)
      : calls_(api_context.metrics, api_context.clock), services_(MakeServices(api_context, calls_)) {}

  ~GrpcServer() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    calls_.Stop();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(const std::string& address) {
    grpc::EnableDefaultHealthCheckService(true);
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    ConfigureTransport(builder);
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    for (const NamedService& named : services_) builder.RegisterService(named.service.get());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnavailableError("the address is in use, or is not one of this machine's");
    for (const NamedService& named : services_) {
      server_->GetHealthCheckService()->SetServingStatus(std::string(named.name), true);
    }
    return absl::OkStatus();
  }

  int port() const override { return port_; }
  void CancelStalledStreams() override { calls_.CancelStalled(); }

 private:
  Calls calls_;
  std::vector<NamedService> services_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& address, const ApiContext& api_context) {
  auto server = std::make_unique<GrpcServer>(api_context);
  INR_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace inr
