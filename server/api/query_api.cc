#include "server/api/query_api.h"

#include <string>
#include <utility>

#include "server/api/point_queries.h"
#include "server/api/render_stream.h"
#include "server/api/scene_mesh.h"
#include "server/api/upload.h"
#include "server/api/view_stream.h"
#include "server/base/append_to.h"
#include "server/base/sha256.h"
#include "server/base/status.h"
#include "server/training/fit.h"
#include "server/training/plan.h"
#include "server/worker/training_loop.h"

namespace inr {
namespace {

absl::Status CheckIsScene(const Model& model) {
  if (model.scene() != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the model is of a picture, and has no views or surface: use Render, or `inr render MODEL -o FILE`");
}

absl::Status SendProgress(Sender<v1::FitAndRenderResponse> send, const v1::Progress& progress) {
  v1::FitAndRenderResponse response;
  *response.mutable_progress() = progress;
  return send(response);
}

}  // namespace

absl::Status QueryApi::Query(const Caller& caller, const v1::QueryRequest& request, v1::QueryResponse& response) {
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  return AnswerQuery(caller, *model, request, *response.mutable_values());
}

absl::Status QueryApi::StreamQuery(const Caller& caller, Receiver<v1::QueryRequest> receive,
                                   Sender<v1::QueryResponse> send) {
  std::shared_ptr<const Model> model;
  v1::QueryResponse response;
  for (v1::QueryRequest request; receive(request);) {
    if (model == nullptr || request.source().kind_case() != v1::Source::KIND_NOT_SET) {
      INR_ASSIGN_OR_RETURN(model, source_.Resolve(caller, request.source()));
    }
    INR_RETURN_IF_ERROR(AnswerQuery(caller, *model, request, *response.mutable_values()));
    INR_RETURN_IF_ERROR(send(response));
  }
  return caller.CheckActive();
}

absl::Status QueryApi::Render(const Caller& caller, const v1::RenderRequest& request, Sender<v1::RenderResponse> send) {
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  if (model->scene() != nullptr) {
    return absl::FailedPreconditionError(
        "the model is of a scene, and needs cameras: use RenderViews, or `inr render` with --orbit or --cameras");
  }
  INR_ASSIGN_OR_RETURN(const CheckedView view, CheckView(request.view(), model->description().domain()));
  return SendRender(caller, *model, view, send);
}

absl::Status QueryApi::RenderViews(const Caller& caller, const v1::RenderViewsRequest& request,
                                   Sender<v1::RenderViewsResponse> send) {
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, view_calls_.Take());
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  INR_RETURN_IF_ERROR(CheckIsScene(*model));
  INR_ASSIGN_OR_RETURN(const ViewPlan plan, PlanViews(request, model->description().domain()));
  return SendViews(caller, *model->scene(), plan, ViewPacing::For(context_.device), send);
}

absl::Status QueryApi::ExtractMesh(const Caller& caller, const v1::ExtractMeshRequest& request,
                                   Sender<v1::ExtractMeshResponse> send) {
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, mesh_calls_.Take());
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Resolve(caller, request.source()));
  INR_RETURN_IF_ERROR(CheckIsScene(*model));
  INR_ASSIGN_OR_RETURN(const SceneMesh mesh,
                       MeshScene(caller, *model->scene(), model->description().domain().scene(), request));
  v1::ExtractMeshResponse first;
  *first.mutable_header() = mesh.header;
  INR_RETURN_IF_ERROR(send(first));
  ChunkSender chunks(send);
  INR_RETURN_IF_ERROR(mesh.file.WriteTo([&](std::string_view bytes) { return chunks.Append(bytes); }));
  return chunks.Flush();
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
