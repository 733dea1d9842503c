#include "server/api/query_api.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"

#include "server/api/render_stream.h"
#include "server/api/request_checks.h"
#include "server/api/upload.h"
#include "server/base/checked_size.h"
#include "server/base/sha256.h"
#include "server/base/status.h"
#include "server/training/fit.h"
#include "server/training/plan.h"
#include "server/worker/training_loop.h"

namespace inr {
namespace {

// A large query looks for its caller after this many points.
constexpr int64_t kPointsPerPiece = int64_t{1} << 17;
// The same for derivatives, which take some ten times as long.
constexpr int64_t kDerivativesPerPiece = int64_t{1} << 13;

absl::Status CheckPoints(const v1::Tensor& points, int64_t axes, int64_t values_per_point) {
  if (points.shape_size() != 2 || points.shape(0) < 0 || points.shape(1) != axes) {
    return Invalid("points.shape: [", absl::StrJoin(points.shape(), ", "), "] must be [N, ", axes, "]");
  }
  const int64_t count = points.shape(0);
  if (std::ssize(points.data()) != SaturatingProduct({count, axes, sizeof(float)})) {
    return Invalid("points.data: ", points.data().size(), " bytes are not ", count, " x ", axes, " float32 values");
  }
  if (const int64_t most = kMaxFloatBytes / (values_per_point * int64_t{sizeof(float)}); count > most) {
    return Invalid("points: the answer for ", count,
                   " points would not fit in a message; stream them with StreamQuery, ", "at most ", most,
                   " at a time");
  }
  return absl::OkStatus();
}

absl::Status Answer(const Caller& caller, const Model& model, const v1::QueryRequest& request, v1::Tensor& answer) {
  if (!v1::QueryRequest::Derivative_IsValid(request.derivative())) {
    return Invalid("derivative: ", request.derivative(), " is not a derivative");
  }
  const Question question{.derivative = request.derivative(), .level = LevelOf(request)};
  const int64_t axes = model.description().domain().size_size();
  const int64_t per_point = question.values_per_point(model.description().domain());
  INR_RETURN_IF_ERROR(CheckPoints(request.points(), axes, per_point));
  const int64_t count = request.points().shape(0);
  answer.clear_shape();
  answer.add_shape(count);
  answer.add_shape(model.description().domain().channels());
  if (question.derivative == v1::QueryRequest::GRADIENT) answer.add_shape(axes);
  const std::span coordinates(reinterpret_cast<const float*>(request.points().data().data()), count * axes);
  const std::span values = FloatsIn(*answer.mutable_data(), count * per_point);
  const int64_t piece =
      question.derivative == v1::QueryRequest::DERIVATIVE_UNSPECIFIED ? kPointsPerPiece : kDerivativesPerPiece;
  // Even with no points there is one piece, so that the question is checked.
  for (int64_t first = 0; first == 0 || first < count; first += piece) {
    if (first > 0) INR_RETURN_IF_ERROR(caller.CheckActive());
    const int64_t size = std::min(piece, count - first);
    INR_RETURN_IF_ERROR(model.Query(coordinates.subspan(first * axes, size * axes),
                                    values.subspan(first * per_point, size * per_point), question));
  }
  return absl::OkStatus();
}

auto AppendTo(std::string& file) {
  return [&file](std::string_view bytes) {
    file.append(bytes);
    return absl::OkStatus();
  };
}

absl::Status SendProgress(Sender<v1::FitAndRenderResponse> send, const v1::Progress& progress) {
  v1::FitAndRenderResponse response;
  *response.mutable_progress() = progress;
  return send(response);
}

}  // namespace

absl::Status QueryApi::Query(const Caller& caller, const v1::QueryRequest& request, v1::QueryResponse& response) {
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  return Answer(caller, *model, request, *response.mutable_values());
}

absl::Status QueryApi::StreamQuery(const Caller& caller, Receiver<v1::QueryRequest> receive,
                                   Sender<v1::QueryResponse> send) {
  std::shared_ptr<const Model> model;
  v1::QueryResponse response;
  for (v1::QueryRequest request; receive(request);) {
    if (model == nullptr || request.source().kind_case() != v1::Source::KIND_NOT_SET) {
      INR_ASSIGN_OR_RETURN(model, source_.Resolve(caller, request.source()));
    }
    INR_RETURN_IF_ERROR(Answer(caller, *model, request, *response.mutable_values()));
    INR_RETURN_IF_ERROR(send(response));
  }
  return caller.CheckActive();
}

absl::Status QueryApi::Render(const Caller& caller, const v1::RenderRequest& request, Sender<v1::RenderResponse> send) {
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  INR_ASSIGN_OR_RETURN(const CheckedView view, CheckView(request.view(), model->description().domain()));
  return SendRender(caller, *model, view, send);
}

absl::Status QueryApi::FitAndRender(const Caller& caller, Receiver<v1::FitAndRenderRequest> receive,
                                    Sender<v1::FitAndRenderResponse> send) {
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, fit_and_render_calls_.Take());
  INR_ASSIGN_OR_RETURN(const v1::FitAndRenderRequest request, BeginUpload(receive));
  INR_ASSIGN_OR_RETURN(Signal signal, ReceiveSignal(caller, request, receive));
  INR_ASSIGN_OR_RETURN(const v1::FitOptions options,
                       PlanFit(request.options(), signal.domain, ProcessorOf(context_.device)));
  INR_ASSIGN_OR_RETURN(const CheckedView view, CheckView(request.view(), signal.domain));
  v1::Progress progress;
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                       FitInMemory(caller, options, std::move(signal), send, progress));
  INR_RETURN_IF_ERROR(SendProgress(send, progress));
  return SendRender(caller, *model, view, send);
}

absl::StatusOr<Signal> QueryApi::ReceiveSignal(const Caller& caller, const v1::FitAndRenderRequest& first,
                                               Receiver<v1::FitAndRenderRequest> receive) {
  std::string file;
  file.reserve(first.file().size_bytes());  // Takes no memory until the bytes arrive.
  INR_RETURN_IF_ERROR(ReceiveChunks(caller, first, receive, AppendTo(file)));
  INR_RETURN_IF_ERROR(CheckDigest(first.file(), Sha256::Of(file)));
  INR_ASSIGN_OR_RETURN(DecodedPicture picture, context_.intake.Decode(caller, "file", file));
  return std::move(picture.signal);
}

ModelCache::Result QueryApi::FitInMemory(const Caller& caller, const v1::FitOptions& options, Signal signal,
                                         Sender<v1::FitAndRenderResponse> send, v1::Progress& final_progress) {
  // Declared first, so that the slot is free again before anything waits for a slow reader.
  ProgressReporter reporter({}, [send](const v1::Progress& progress) { return SendProgress(send, progress); });
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, direct_fits_.Await(caller));
  INR_ASSIGN_OR_RETURN(std::unique_ptr<Fit> fit, Fit::Create(options, {std::move(signal)}, "", context_.device));
  INR_RETURN_IF_ERROR(TrainUntilDone(*fit, reporter, context_.metrics, [&] { return caller.CheckActive(); }));
  std::string file;
  INR_RETURN_IF_ERROR(fit->Finish(AppendTo(file)).status());
  final_progress = fit->progress();
  fit.reset();
  return Model::Load(file, context_.device);
}

}  // namespace inr
