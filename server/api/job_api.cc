#include "server/api/job_api.h"

#include <optional>
#include <utility>

#include "google/protobuf/util/message_differencer.h"

#include "server/api/job_inputs.h"
#include "server/api/list.h"
#include "server/api/request_checks.h"
#include "server/base/status.h"
#include "server/worker/event.h"

namespace inr {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;
// The options go into every record of the job and its model.
constexpr size_t kMaxOptionsBytes = size_t{64} << 10;
// A watch repeats an unchanged job this often. The API promises 10 s.
constexpr absl::Duration kWatchHeartbeat = absl::Seconds(5);

}  // namespace

absl::Status JobApi::Create(const Caller& caller, const v1::CreateJobRequest& request,
                            v1::CreateJobResponse& response) {
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return Invalid("request_id: it has ", request.request_id().size(), " bytes; the limit is ", kMaxRequestIdBytes);
  }
  // Before any other check, since the signal of a repeated request may be gone by now.
  INR_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, context_.queue.FindByRequestId(request.request_id()));
  INR_ASSIGN_OR_RETURN(*response.mutable_job(), earlier ? *std::move(earlier) : Submit(caller, request));
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobApi::Submit(const Caller& caller, const v1::CreateJobRequest& request) {
  Submission submission{.replace = request.replace(), .request_id = request.request_id()};
  INR_RETURN_IF_ERROR(CheckModelName("model", request.model()));
  INR_ASSIGN_OR_RETURN(submission.ttl, CheckLabelsAndTtl(request));
  if (const size_t size = request.options().ByteSizeLong(); size > kMaxOptionsBytes) {
    return Invalid("options: they take ", size, " bytes; the limit is ", kMaxOptionsBytes);
  }
  submission.job.set_model(request.model());
  *submission.job.mutable_labels() = request.labels();
  INR_RETURN_IF_ERROR(PlanJob(context_, caller, request, submission));

  std::unique_ptr<Draft> draft;
  if (request.has_signal_data()) {
    INR_ASSIGN_OR_RETURN(draft, context_.store.blobs.Write([&](ByteSink sink) { return sink(request.signal_data()); }));
    INR_RETURN_IF_ERROR(draft->Sync());
    submission.inputs[input::kSignal] = draft.get();
  }
  return context_.queue.Submit(submission);
}

absl::Status JobApi::Get(const v1::GetJobRequest& request, v1::GetJobResponse& response) {
  INR_ASSIGN_OR_RETURN(*response.mutable_job(), context_.queue.Get(request.id()));
  return absl::OkStatus();
}

absl::Status JobApi::List(const v1::ListJobsRequest& request, v1::ListJobsResponse& response) {
  if (!v1::Job::State_IsValid(request.state())) return Invalid("state: ", request.state(), " is not a job's state");
  return FillList(context_.queue.List(PageOf(request), request.state()), response, *response.mutable_jobs());
}

absl::Status JobApi::Watch(const Caller& caller, const v1::WatchJobRequest& request,
                           Sender<v1::WatchJobResponse> send) {
  // Changes merge into one event, so a slow reader just gets fewer messages.
  Event changed;
  const Subscription subscription = context_.queue.OnChange(request.id(), [&] { changed.Set(); });
  v1::WatchJobResponse response;
  absl::Time repeat_time = absl::InfinitePast();
  while (true) {
    INR_ASSIGN_OR_RETURN(v1::Job job, context_.queue.Get(request.id()));
    if (context_.clock() >= repeat_time || !google::protobuf::util::MessageDifferencer::Equals(job, response.job())) {
      *response.mutable_job() = std::move(job);
      repeat_time = context_.clock() + kWatchHeartbeat;
      INR_RETURN_IF_ERROR(send(response));
      if (HasEnded(response.job())) return absl::OkStatus();
    }
    do {
      INR_RETURN_IF_ERROR(caller.CheckActive());
    } while (!changed.Wait(Caller::kCheckInterval) && context_.clock() < repeat_time);
  }
}

absl::Status JobApi::Cancel(const v1::CancelJobRequest& request, v1::CancelJobResponse& response) {
  INR_ASSIGN_OR_RETURN(*response.mutable_job(), context_.queue.Cancel(request.id()));
  return absl::OkStatus();
}

absl::Status JobApi::Delete(const v1::DeleteJobRequest& request) { return context_.queue.Delete(request.id()); }

}  // namespace inr
