#include "server/api/model_api.h"

#include <string>

#include "server/api/chunk_sender.h"
#include "server/api/list.h"
#include "server/api/request_checks.h"
#include "server/api/upload.h"
#include "server/base/status.h"
#include "server/storage/random_id.h"

namespace inr {

absl::Status ModelApi::Get(const v1::GetModelRequest& request, v1::GetModelResponse& response) {
  INR_ASSIGN_OR_RETURN(*response.mutable_model(), context_.store.models.Get(request.name()));
  return absl::OkStatus();
}

absl::Status ModelApi::List(const v1::ListModelsRequest& request, v1::ListModelsResponse& response) {
  return FillList(context_.store.models.List(PageOf(request)), response, *response.mutable_models());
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

}  // namespace inr
