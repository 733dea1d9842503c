// The calls that answer from a field.
#include <algorithm>
#include <cstdint>
#include <thread>
#include <utility>

#include "inr/v1/query.grpc.pb.h"

#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "server/base/checked_size.h"

namespace inr::client {
namespace {

using Queries = v1::QueryService::Stub;

constexpr int64_t kValueBytes = sizeof(float);

v1::Tensor& RowsOf(v1::QueryRequest& request) {
  return request.has_rays() ? *request.mutable_rays() : *request.mutable_points();
}

// How many points keep both a request and its answer within a chunk. Laplacians are slow, so they go as gradients do.
int64_t PointsPerMessage(const v1::QueryRequest& request, int64_t dimensions) {
  constexpr int64_t kValuesPerRay = 8;
  const int64_t answers = request.derivative() == v1::QueryRequest::DERIVATIVE_UNSPECIFIED ? 1 : dimensions;
  const int64_t per_point =
      std::max({dimensions, SaturatingProduct({answers, limits::kChannels}), request.has_rays() ? kValuesPerRay : 1});
  return std::max<int64_t>(1, limits::kChunkBytes / kValueBytes / per_point);
}

// `request` has everything but the points.
template <typename Stream>
void WritePoints(Stream& stream, v1::QueryRequest request, const v1::Tensor& points) {
  const int64_t count = points.shape(0);
  const int64_t point_bytes = points.shape(1) * kValueBytes;
  const int64_t step = PointsPerMessage(request, points.shape(1));
  v1::Tensor& piece = RowsOf(request);
  *piece.mutable_shape() = points.shape();
  for (int64_t first = 0; first < count; first += step) {
    piece.set_shape(0, std::min(step, count - first));
    piece.set_data(std::string_view(points.data()).substr(first * point_bytes, step * point_bytes));
    if (!stream.Write(request)) break;
    // Naming it again would let a running job or a replaced model answer with other weights.
    request.clear_source();
  }
  stream.WritesDone();
}

absl::Status AppendRows(const v1::Tensor& rows, int64_t total_rows, v1::Tensor& all) {
  if (rows.shape().empty()) return absl::InternalError("the server's answer has no shape");
  if (all.shape().empty()) {
    all = rows;
    all.mutable_data()->reserve(rows.data().size() / std::max<int64_t>(1, rows.shape(0)) * total_rows);
  } else {
    all.set_shape(0, all.shape(0) + rows.shape(0));
    all.mutable_data()->append(rows.data());
  }
  return absl::OkStatus();
}

// One thread sends the points while this one reads the answers, so that the server never waits for either.
absl::StatusOr<v1::Tensor> StreamQuery(Queries& stub, Call& call, const v1::QueryRequest& request,
                                       const v1::Tensor& points) {
  const auto stream = stub.StreamQuery(call.context());
  v1::Tensor values;
  std::jthread writer([&] { WritePoints(*stream, request, points); });
  absl::Status status = call.ReadUntilEnd<v1::QueryResponse>(*stream, [&](const v1::QueryResponse& response) {
    return AppendRows(response.values(), points.shape(0), values);
  });
  writer.join();
  status.Update(call.Outcome(stream->Finish()));
  INR_RETURN_IF_ERROR(status);
  if (values.shape().empty() || values.shape(0) != points.shape(0)) {
    return absl::DataLossError("the server did not answer every point");
  }
  return values;
}

template <typename Response, typename Header>
absl::Status ReceiveFile(const Response& response, Header& header, ByteSink sink) {
  if (response.has_header()) header = response.header();
  return response.chunk().empty() ? absl::OkStatus() : sink(response.chunk());
}

}  // namespace

absl::StatusOr<v1::Tensor> Client::Query(const v1::Source& source, const v1::Tensor& points,
                                         const QueryOptions& options) const {
  v1::QueryRequest request;
  *request.mutable_source() = source;
  request.set_derivative(options.derivative);
  if (options.level) request.set_level(*options.level);
  return QueryRows(std::move(request), points);
}

absl::StatusOr<v1::Tensor> Client::TraceRays(const v1::Source& source, const v1::Tensor& rays) const {
  v1::QueryRequest request;
  *request.mutable_source() = source;
  request.mutable_rays();
  return QueryRows(std::move(request), rays);
}

absl::StatusOr<v1::Tensor> Client::QueryRows(v1::QueryRequest request, const v1::Tensor& rows) const {
  if (rows.shape_size() != 2 ||
      SaturatingProduct({rows.shape(0), rows.shape(1), kValueBytes}) != std::ssize(rows.data())) {
    return Invalid(request.has_rays() ? "rays" : "points",
                   ": the shape must be N x d, with four bytes of data for each element");
  }
  if (rows.shape(0) <= PointsPerMessage(request, rows.shape(1))) {
    RowsOf(request) = rows;
    // Through a large network, that many rays may take minutes.
    const auto deadline = request.has_rays() ? Connection::Deadline::kNone : Connection::Deadline::kCallTimeout;
    INR_ASSIGN_OR_RETURN(v1::QueryResponse response, connection_->CallWithRetries(&Queries::Query, request, deadline));
    return std::move(*response.mutable_values());
  }
  Queries stub(connection_->channel());
  for (Backoff backoff(connection_->options().retry_time);;) {
    Call call = connection_->NewCall();
    absl::StatusOr<v1::Tensor> values = StreamQuery(stub, call, request, rows);
    if (!backoff.Retry(values.status())) return values;
  }
}

absl::StatusOr<v1::RenderHeader> Client::Render(const v1::Source& source, const v1::View& view, ByteSink sink) const {
  v1::RenderRequest request;
  *request.mutable_source() = source;
  *request.mutable_view() = view;
  v1::RenderHeader header;
  INR_RETURN_IF_ERROR(connection_->Download(&Queries::Render, request, [&](const v1::RenderResponse& response) {
    return ReceiveFile(response, header, sink);
  }));
  return header;
}

absl::StatusOr<v1::RenderHeader> Client::FitAndRender(const Content& file, const v1::FitOptions& options,
                                                      const v1::View& view,
                                                      absl::FunctionRef<void(const v1::Progress&)> on_progress,
                                                      ByteSink sink) const {
  v1::FitAndRenderRequest request;
  *request.mutable_options() = options;
  *request.mutable_view() = view;
  INR_ASSIGN_OR_RETURN(*request.mutable_file(), connection_->Measure(file));
  Queries stub(connection_->channel());
  Call call = connection_->NewCall();
  const auto stream = stub.FitAndRender(call.context());
  absl::Status status = WriteFile(call, *stream, std::move(request), file);
  v1::RenderHeader header;
  status.Update(call.ReadAll<v1::FitAndRenderResponse>(*stream, [&](const v1::FitAndRenderResponse& response) {
    if (response.has_progress()) on_progress(response.progress());
    return ReceiveFile(response, header, sink);
  }));
  INR_RETURN_IF_ERROR(status);
  return header;
}

absl::Status Client::RenderViews(const v1::RenderViewsRequest& request,
                                 absl::FunctionRef<absl::Status(const v1::RenderViewsResponse::Part&)> on_part,
                                 ByteSink sink) const {
  return connection_->Download(&Queries::RenderViews, request, [&](const v1::RenderViewsResponse& response) {
    if (response.has_part()) INR_RETURN_IF_ERROR(on_part(response.part()));
    return response.chunk().empty() ? absl::OkStatus() : sink(response.chunk());
  });
}

absl::StatusOr<v1::ExtractMeshResponse::Header> Client::ExtractMesh(const v1::ExtractMeshRequest& request,
                                                                    ByteSink sink) const {
  v1::ExtractMeshResponse::Header header;
  INR_RETURN_IF_ERROR(connection_->Download(
      &Queries::ExtractMesh, request,
      [&](const v1::ExtractMeshResponse& response) { return ReceiveFile(response, header, sink); }));
  return header;
}

}  // namespace inr::client
