#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"

#include "server/api/api_context.h"
#include "server/base/compute_pool.h"
#include "server/http/http_server.h"
#include "server/inrd/address.h"
#include "server/rpc/rpc_server.h"
#include "server/storage/data_folder.h"
#include "server/worker/periodic_task.h"

namespace inr {

// The whole service in one process: the API, a worker, and upkeep, on one data folder.
class Server {
 public:
  struct Options {
    std::filesystem::path data_dir;
    Address listen;
    Address http_listen;
    std::string device = "cpu";
    int threads = AvailableCores();
    int64_t model_cache_bytes = int64_t{1} << 30;
    Clock clock = absl::Now;
  };

  // Returns once both ports answer. An error names the flag that it is about.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);
  // Ends the calls in progress, and checkpoints the running job.
  ~Server();

  Address grpc_address() const { return {options_.listen.host, rpc_->port()}; }
  Address http_address() const { return {options_.http_listen.host, http_->port()}; }

  // Deletes what has expired, trims the model cache and cancels stalled streams. The server does so every second.
  absl::Status Tidy();

 private:
  Server(Options options, std::unique_ptr<DataFolder> folder, std::unique_ptr<ComputePool> pool,
         std::unique_ptr<Device> device);

  absl::Status Listen();
  void StartBackgroundWork();
  absl::StatusOr<std::string> ScrapeMetrics();

  const Options options_;
  const std::unique_ptr<DataFolder> folder_;
  Store& store_;
  const std::unique_ptr<ComputePool> pool_;
  const std::unique_ptr<Device> device_;
  Metrics metrics_;
  JobQueue queue_;
  ModelCache cache_;
  Intake intake_;
  const ApiContext api_context_;
  std::atomic<bool> serving_ = false;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<RpcServer> rpc_;
  std::jthread worker_;
  std::optional<PeriodicTask> tidying_;
  std::optional<PeriodicTask> sweeping_;
};

}  // namespace inr
