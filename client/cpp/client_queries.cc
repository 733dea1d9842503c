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

// How many points keep both a request and its answer within a chunk. Laplacians are slow, so they go as gradients do.
int64_t PointsPerMessage(const v1::QueryRequest& request, int64_t dimensions) {
  const int64_t answers = request.derivative() == v1::QueryRequest::DERIVATIVE_UNSPECIFIED ? 1 : dimensions;
  const int64_t per_point = std::max({dimensions, SaturatingProduct({answers, limits::kChannels}), int64_t{1}});
  return std::max<int64_t>(1, limits::kChunkBytes / kValueBytes / per_point);
}

// `request` has everything but the points.
template <typename Stream>
void WritePoints(Stream& stream, v1::QueryRequest request, const v1::Tensor& points) {
  const int64_t count = points.shape(0);
  const int64_t point_bytes = points.shape(1) * kValueBytes;
  const int64_t step = PointsPerMessage(request, points.shape(1));
  *request.mutable_points()->mutable_shape() = points.shape();
  for (int64_t first = 0; first < count; first += step) {
    request.mutable_points()->set_shape(0, std::min(step, count - first));
    request.mutable_points()->set_data(std::string_view(points.data()).substr(first * point_bytes, step * point_bytes));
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

template <typename Response>
absl::Status ReceivePicture(const Response& response, v1::RenderHeader& header, ByteSink sink) {
  if (response.has_header()) header = response.header();
  return response.chunk().empty() ? absl::OkStatus() : sink(response.chunk());
}

}  // namespace

absl::StatusOr<v1::Tensor> Client::Query(const v1::Source& source, const v1::Tensor& points,
                                         const QueryOptions& options) const {
  if (points.shape_size() != 2 ||
      SaturatingProduct({points.shape(0), points.shape(1), kValueBytes}) != std::ssize(points.data())) {
    return Invalid("points: the shape must be N x d, with four bytes of data for each element");
  }
  v1::QueryRequest request;
  *request.mutable_source() = source;
  request.set_derivative(options.derivative);
  if (options.level) request.set_level(*options.level);
  if (points.shape(0) <= PointsPerMessage(request, points.shape(1))) {
    *request.mutable_points() = points;
    INR_ASSIGN_OR_RETURN(v1::QueryResponse response, connection_->CallWithRetries(&Queries::Query, request));
    return std::move(*response.mutable_values());
  }
  Queries stub(connection_->channel());
  for (Backoff backoff(connection_->options().retry_time);;) {
    Call call = connection_->NewCall();
    absl::StatusOr<v1::Tensor> values = StreamQuery(stub, call, request, points);
    if (!backoff.Retry(values.status())) return values;
  }
}

absl::StatusOr<v1::RenderHeader> Client::Render(const v1::Source& source, const v1::View& view, ByteSink sink) const {
  v1::RenderRequest request;
  *request.mutable_source() = source;
  *request.mutable_view() = view;
  v1::RenderHeader header;
  INR_RETURN_IF_ERROR(connection_->Download(&Queries::Render, request, [&](const v1::RenderResponse& response) {
    return ReceivePicture(response, header, sink);
  }));
  return header;
}

absl::StatusOr<v1::RenderHeader> Client::FitAndRender(std::string_view file, const v1::FitOptions& options,
                                                      const v1::View& view,
                                                      absl::FunctionRef<void(const v1::Progress&)> on_progress,
                                                      ByteSink sink) const {
  v1::FitAndRenderRequest request;
  *request.mutable_options() = options;
  *request.mutable_view() = view;
  Queries stub(connection_->channel());
  Call call = connection_->NewCall();
  const auto stream = stub.FitAndRender(call.context());
  WriteFile(*stream, std::move(request), file);
  v1::RenderHeader header;
  INR_RETURN_IF_ERROR(call.ReadAll<v1::FitAndRenderResponse>(*stream, [&](const v1::FitAndRenderResponse& response) {
    if (response.has_progress()) on_progress(response.progress());
    return ReceivePicture(response, header, sink);
  }));
  return header;
}

}  // namespace inr::client
