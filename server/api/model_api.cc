#include "server/api/model_api.h"

#include <algorithm>
#include <string>
#include <utility>

#include "server/api/chunk_sender.h"
#include "server/api/figures.h"
#include "server/api/list.h"
#include "server/api/request_checks.h"
#include "server/api/upload.h"
#include "server/base/status.h"
#include "server/evaluation/evaluate.h"
#include "server/storage/random_id.h"

namespace inr {
namespace {

constexpr std::string_view kField = "reference_signal_id";

// A scene's photographs are reduced as those were that the model was fitted to.
absl::StatusOr<Signal> DecodeReference(Intake& intake, const Caller& caller, const v1::Model& model,
                                       std::string_view file) {
  if (model.domain().has_scene())
    return intake.DecodeScene(caller, kField, file, std::max(1, model.options().radiance().downscale()));
  INR_ASSIGN_OR_RETURN(DecodedPicture picture, intake.Decode(caller, kField, file));
  return std::move(picture.signal);
}

}  // namespace

absl::Status ModelApi::Get(const v1::GetModelRequest& request, v1::GetModelResponse& response) {
  INR_ASSIGN_OR_RETURN(*response.mutable_model(), context_.store.models.Get(request.name()));
  return absl::OkStatus();
}

absl::Status ModelApi::List(const v1::ListModelsRequest& request, v1::ListModelsResponse& response) {
  INR_RETURN_IF_ERROR(FillList(context_.store.models.List(PageOf(request)), response, *response.mutable_models()));
  // A curve is many times the rest of a record. GetModel has it.
  for (v1::Model& model : *response.mutable_models()) model.clear_curve();
  return absl::OkStatus();
}

absl::Status ModelApi::Delete(const v1::DeleteModelRequest& request) {
  return context_.store.models.Delete(request.name());
}

absl::Status ModelApi::Export(const v1::ExportModelRequest& request, Sender<v1::ExportModelResponse> send) {
  INR_ASSIGN_OR_RETURN(const auto model, context_.store.models.Open(request.name()));
  v1::ExportModelResponse header;
  header.mutable_file()->set_size_bytes(std::ssize(model.file->bytes()));
  header.mutable_file()->set_sha256(model.sha256);
  INR_RETURN_IF_ERROR(send(header));
  ChunkSender chunks(send);
  INR_RETURN_IF_ERROR(chunks.Append(model.file->bytes()));
  return chunks.Flush();
}

absl::Status ModelApi::Import(const Caller& caller, Receiver<v1::ImportModelRequest> receive,
                              v1::ImportModelResponse& response) {
  Store& store = context_.store;
  INR_ASSIGN_OR_RETURN(const v1::ImportModelRequest request, BeginUpload(receive));
  INR_RETURN_IF_ERROR(CheckModelName("name", request.name()));
  INR_ASSIGN_OR_RETURN(const absl::Duration ttl, CheckLabelsAndTtl(request));
  const std::string name = request.name().empty() ? "model-" + RandomId() : request.name();
  const auto check_name = [&](Transaction& transaction) {
    return request.replace() ? absl::OkStatus() : context_.queue.CheckModelNameIsFree(transaction, name);
  };
  INR_RETURN_IF_ERROR(store.database.Read(check_name));  // To spare the upload. The check that counts comes last.

  INR_ASSIGN_OR_RETURN(const std::unique_ptr<Draft> draft, ReceiveDraft(caller, request, receive, store.blobs));
  INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> file, draft->Open());
  v1::Model& model = *response.mutable_model();
  INR_ASSIGN_OR_RETURN(model, context_.intake.Describe(caller, "file", file->bytes()));
  const absl::Time now = context_.clock();
  model.set_name(name);
  model.set_size_bytes(draft->size_bytes());
  model.clear_job_id();
  *model.mutable_labels() = request.labels();
  *model.mutable_create_time() = ToTimestamp(now);
  SetExpiry(model, now, ttl);
  INR_RETURN_IF_ERROR(caller.CheckActive());
  return store.database.Write([&](Transaction& transaction) {
    INR_RETURN_IF_ERROR(check_name(transaction));
    return store.models.Put(transaction, model, *draft);
  });
}

absl::Status ModelApi::Evaluate(const Caller& caller, const v1::EvaluateModelRequest& request,
                                v1::EvaluateModelResponse& response) {
  const EvaluationOptions options{
      .score_gradients = request.score_gradients(), .level = LevelOf(request), .with_figures = request.with_figures()};
  INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, source_.Stored(request.name()));
  INR_RETURN_IF_ERROR(CheckLevel(model->description(), options.level));
  if (model->scene() != nullptr && (options.with_figures || options.score_gradients))
    return Invalid(options.with_figures ? "with_figures" : "score_gradients", ": that is for pictures, not scenes");
  const absl::StatusOr<v1::Signal> record = context_.store.signals.Get(request.reference_signal_id());
  INR_RETURN_IF_ERROR(Annotate(record.status(), kField));
  INR_RETURN_IF_ERROR(CheckIsPicture(kField, *record));
  INR_RETURN_IF_ERROR(CheckReference(model->description().domain(), record->domain()));

  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, evaluations_.Await(caller));
  INR_ASSIGN_OR_RETURN(const auto stored, context_.store.signals.Open(record->id()));
  INR_ASSIGN_OR_RETURN(const Signal reference,
                       DecodeReference(context_.intake, caller, model->description(), stored.file->bytes()));
  INR_ASSIGN_OR_RETURN(const Evaluation evaluation, inr::Evaluate(*model, reference, options, context_.device,
                                                                  [&] { return caller.CheckActive(); }));
  *response.mutable_score() = evaluation.score;
  if (evaluation.figures) {
    INR_ASSIGN_OR_RETURN(*response.mutable_figures(), EncodeFigures(*evaluation.figures));
  }
  return absl::OkStatus();
}

}  // namespace inr
