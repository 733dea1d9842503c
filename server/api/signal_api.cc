#include "server/api/signal_api.h"

#include "server/api/list.h"
#include "server/api/request_checks.h"
#include "server/api/upload.h"
#include "server/base/status.h"
#include "server/storage/random_id.h"

namespace inr {

absl::Status SignalApi::Upload(const Caller& caller, Receiver<v1::UploadSignalRequest> receive,
                               v1::UploadSignalResponse& response) {
  Store& store = context_.store;
  INR_ASSIGN_OR_RETURN(const v1::UploadSignalRequest request, BeginUpload(receive, limits::kArchiveBytes));
  INR_ASSIGN_OR_RETURN(const absl::Duration ttl, CheckLabelsAndTtl(request));
  INR_ASSIGN_OR_RETURN(const std::unique_ptr<Draft> draft, ReceiveDraft(caller, request, receive, store.blobs));
  INR_ASSIGN_OR_RETURN(const std::unique_ptr<Blob> file, draft->Open());
  v1::Signal& signal = *response.mutable_signal();
  INR_ASSIGN_OR_RETURN(signal, context_.intake.Identify(caller, "file", file->bytes()));

  const absl::Time now = context_.clock();
  signal.set_id("signal-" + RandomId());
  signal.set_size_bytes(draft->size_bytes());
  signal.set_sha256(draft->sha256());
  *signal.mutable_labels() = request.labels();
  *signal.mutable_create_time() = ToTimestamp(now);
  SetExpiry(signal, now, ttl);
  // A caller who has left would never learn the id.
  INR_RETURN_IF_ERROR(caller.CheckActive());
  return store.database.Write([&](Transaction& transaction) { return store.signals.Put(transaction, signal, *draft); });
}

absl::Status SignalApi::Get(const v1::GetSignalRequest& request, v1::GetSignalResponse& response) {
  INR_ASSIGN_OR_RETURN(*response.mutable_signal(), context_.store.signals.Get(request.id()));
  return absl::OkStatus();
}

absl::Status SignalApi::List(const v1::ListSignalsRequest& request, v1::ListSignalsResponse& response) {
  return FillList(context_.store.signals.List(PageOf(request)), response, *response.mutable_signals());
}

absl::Status SignalApi::Delete(const v1::DeleteSignalRequest& request) {
  return context_.store.signals.Delete(request.id());
}

}  // namespace inr
