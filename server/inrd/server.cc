#include "server/inrd/server.h"

#include <stop_token>
#include <utility>

#include "absl/log/absl_log.h"

#include "server/base/status.h"
#include "server/devices/open.h"
#include "server/worker/worker.h"

namespace inr {
namespace {

constexpr absl::Duration kTidyInterval = absl::Seconds(1);
// Only a crash or a failing disk leaves orphans, and the first sweep runs at the start.
constexpr absl::Duration kSweepInterval = absl::Hours(1);

void WarnOfFailure(std::string_view activity, const absl::Status& status) {
  ABSL_LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60) << activity << ": " << status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options) {
  auto pool = std::make_unique<ComputePool>(options.threads);
  absl::StatusOr<std::unique_ptr<Device>> device = OpenDevice(options.device, *pool);
  INR_RETURN_IF_ERROR(Annotate(device.status(), absl::StrCat("--device ", Quoted(options.device))));
  const std::string folder_flag = absl::StrCat("--data-dir ", Quoted(options.data_dir.native()));
  absl::StatusOr<std::unique_ptr<DataFolder>> folder = DataFolder::Open(options.data_dir);
  INR_RETURN_IF_ERROR(Annotate(folder.status(), folder_flag));
  std::unique_ptr<Server> server(new Server(options, *std::move(folder), std::move(pool), *std::move(device)));
  // Holding the folder's lock proves that whoever ran these jobs is dead.
  INR_RETURN_IF_ERROR(Annotate(server->queue_.RevokeAllLeases(), folder_flag));
  INR_RETURN_IF_ERROR(server->Listen());
  server->StartBackgroundWork();
  server->serving_ = true;
  return server;
}

Server::Server(Options options, std::unique_ptr<DataFolder> folder, std::unique_ptr<ComputePool> pool,
               std::unique_ptr<Device> device)
    : options_(std::move(options)),
      folder_(std::move(folder)),
      store_(folder_->store()),
      pool_(std::move(pool)),
      device_(std::move(device)),
      queue_(store_, options_.clock),
      cache_(options_.model_cache_bytes),
      intake_(*pool_),
      api_context_{store_, queue_, cache_, intake_, *device_, metrics_, options_.clock} {}

Server::~Server() {
  serving_ = false;
  worker_.request_stop();
  tidying_.reset();
  rpc_.reset();  // While the worker checkpoints.
}

absl::Status Server::Listen() {
  auto http = HttpServer::Start(
      options_.http_listen.host, options_.http_listen.port,
      {.metrics = [this] { return ScrapeMetrics(); },
       .health = [this] { return serving_ ? absl::OkStatus() : absl::UnavailableError("starting or stopping"); }});
  INR_RETURN_IF_ERROR(Annotate(http.status(), "--http-listen " + options_.http_listen.ToString()));
  http_ = *std::move(http);
  auto rpc = RpcServer::Start(options_.listen.ToString(), api_context_);
  INR_RETURN_IF_ERROR(Annotate(rpc.status(), "--listen " + options_.listen.ToString()));
  rpc_ = *std::move(rpc);
  for (const Address& address : {grpc_address(), http_address()}) {
    ABSL_LOG_IF(WARNING, !address.IsLoopback())
        << address.ToString() << " is open to whoever can reach it: there is no authentication and no encryption";
  }
  return absl::OkStatus();
}

void Server::StartBackgroundWork() {
  worker_ = std::jthread([this](const std::stop_token& stop) {
    RunWorker(
        {.queue = queue_, .blobs = store_.blobs, .device = *device_, .metrics = metrics_, .clock = options_.clock},
        stop);
  });
  tidying_.emplace(kTidyInterval, [this] { WarnOfFailure("deleting what has expired", Tidy()); });
  sweeping_.emplace(kSweepInterval, [this] { WarnOfFailure("sweeping unused files", store_.blobs.SweepOrphans()); })
      .Wake();
}

absl::Status Server::Tidy() {
  rpc_->CancelStalledStreams();
  cache_.Trim();
  const absl::Time now = options_.clock();
  INR_RETURN_IF_ERROR(store_.signals.DeleteExpired(now));
  INR_RETURN_IF_ERROR(store_.models.DeleteExpired(now));
  return queue_.DeleteExpired();
}

absl::StatusOr<std::string> Server::ScrapeMetrics() {
  INR_ASSIGN_OR_RETURN(const JobQueue::Summary queue, queue_.Summarize());
  const ModelCache::Stats cache = cache_.stats();
  return metrics_.Scrape({.jobs_by_state = queue.jobs_by_state,
                          .longest_wait = queue.longest_wait,
                          .cache_hits = cache.hits,
                          .cache_misses = cache.misses,
                          .cache_models = cache.models,
                          .cache_bytes = cache.bytes},
                         *device_);
}

}  // namespace inr
