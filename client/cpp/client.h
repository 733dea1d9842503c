// The C++ client of the inr.v1 API. The comments in proto/inr/v1 say what each call means to the server.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/architecture.pb.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/query.pb.h"
#include "inr/v1/signal.pb.h"

#include "client/cpp/content.h"
#include "server/base/byte_sink.h"

namespace inr::client {

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

struct ClientOptions {
  // HOST:PORT, or any other gRPC target.
  std::string address{kDefaultAddress};
  // The deadline of a call with one request and one answer. Streams and evaluations have none.
  absl::Duration call_timeout = absl::Minutes(2);
  // How long a call that is safe to repeat is retried while the server is UNAVAILABLE.
  absl::Duration retry_time = absl::Milliseconds(500);
  // The same for a watch that has been answered before: long enough for the server to restart.
  absl::Duration resume_time = absl::Minutes(2);
};

// What a fit reads besides its signal.
struct FitFiles {
  std::optional<Content> reference;
  std::optional<Content> extractor;
  // If set, the signal is uploaded whatever its size, and this is told what the server found in it.
  std::function<void(const v1::Signal&)> on_signal;
};

// What a query asks for besides values at the finest level.
struct QueryOptions {
  v1::QueryRequest::Derivative derivative = v1::QueryRequest::DERIVATIVE_UNSPECIFIED;
  std::optional<int> level;
};

// Thread-safe, and cheap to copy: copies share one connection, which is made by the first call. Calls block, and
// return the server's status. Uploads, deletions and FitAndRender are tried once; all other calls are retried.
class Client {
 public:
  explicit Client(ClientOptions options = {});

  // A copy whose calls end with CANCELLED once `stop` is requested.
  Client StoppedBy(std::stop_token stop) const;

  // Sends `file` in chunks with its size and digest. `request` gives the other fields.
  absl::StatusOr<v1::Signal> UploadSignal(const Content& file, v1::UploadSignalRequest request = {}) const;
  absl::StatusOr<v1::Signal> GetSignal(std::string_view id) const;
  // Each List call reads every page.
  absl::StatusOr<std::vector<v1::Signal>> ListSignals() const;
  absl::Status DeleteSignal(std::string_view id) const;

  // Makes up a request id if there is none, so that a retry cannot create a second job. A stop does not interrupt it,
  // so that the caller always learns of a job that was created.
  absl::StatusOr<v1::Job> CreateJob(v1::CreateJobRequest request) const;
  // CreateJob for files of any size. Those that cannot go inline go as signals that are deleted again.
  absl::StatusOr<v1::Job> Fit(const Content& file, v1::CreateJobRequest request = {},
                              const FitFiles& others = {}) const;
  absl::StatusOr<v1::Job> GetJob(std::string_view id) const;
  absl::StatusOr<std::vector<v1::Job>> ListJobs(v1::Job::State state = v1::Job::STATE_UNSPECIFIED) const;
  // Reports the job until it has ended, reconnecting as needed, and returns it. A job that failed is not an error.
  absl::StatusOr<v1::Job> WatchJob(std::string_view id, absl::FunctionRef<void(const v1::Job&)> on_update) const;
  absl::StatusOr<v1::Job> CancelJob(std::string_view id) const;
  absl::Status DeleteJob(std::string_view id) const;

  absl::StatusOr<v1::Model> GetModel(std::string_view name) const;
  absl::StatusOr<std::vector<v1::Model>> ListModels() const;
  absl::Status DeleteModel(std::string_view name) const;
  // DATA_LOSS if what `sink` was given is not the announced file.
  absl::StatusOr<v1::FileHeader> ExportModel(std::string_view name, ByteSink sink) const;
  absl::StatusOr<v1::Model> ImportModel(const Content& file, v1::ImportModelRequest request = {}) const;
  absl::StatusOr<v1::EvaluateModelResponse> EvaluateModel(const v1::EvaluateModelRequest& request) const;
  // EvaluateModel against a file, which goes as a signal that is deleted again.
  absl::StatusOr<v1::EvaluateModelResponse> Evaluate(const Content& reference, v1::EvaluateModelRequest request) const;

  // N x channels values for N x d `points`, or N x channels x d for a gradient. Any N will do: large queries go as a
  // pipelined stream.
  absl::StatusOr<v1::Tensor> Query(const v1::Source& source, const v1::Tensor& points,
                                   const QueryOptions& options = {}) const;
  // The same for a scene's N x 6 `rays`: N x 8 values.
  absl::StatusOr<v1::Tensor> TraceRays(const v1::Source& source, const v1::Tensor& rays) const;
  // After an error, `sink` may have been given a part of the picture, but never the same bytes twice.
  absl::StatusOr<v1::RenderHeader> Render(const v1::Source& source, const v1::View& view, ByteSink sink) const;
  absl::StatusOr<v1::RenderHeader> FitAndRender(const Content& file, const v1::FitOptions& options,
                                                const v1::View& view,
                                                absl::FunctionRef<void(const v1::Progress&)> on_progress,
                                                ByteSink sink) const;
  // Each output of each frame is announced to `on_part`, and its bytes then go to `sink`. It is complete once the next
  // is announced, or the call has succeeded. An error from either ends the call.
  absl::Status RenderViews(const v1::RenderViewsRequest& request,
                           absl::FunctionRef<absl::Status(const v1::RenderViewsResponse::Part&)> on_part,
                           ByteSink sink) const;
  absl::StatusOr<v1::ExtractMeshResponse::Header> ExtractMesh(const v1::ExtractMeshRequest& request,
                                                              ByteSink sink) const;

  absl::StatusOr<std::vector<v1::Architecture>> ListArchitectures() const;

 private:
  class Connection;

  // `request` has an empty tensor in the field that `rows` go in.
  absl::StatusOr<v1::Tensor> QueryRows(v1::QueryRequest request, const v1::Tensor& rows) const;

  std::shared_ptr<const Connection> connection_;
};

// Whether the job has succeeded, failed or been cancelled.
bool HasEnded(const v1::Job& job);

}  // namespace inr::client
