#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/job.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"

namespace inr {

class JobApi {
 public:
  explicit JobApi(const ApiContext& context) : context_(context) {}

  absl::Status Create(const Caller& caller, const v1::CreateJobRequest& request, v1::CreateJobResponse& response);
  absl::Status Get(const v1::GetJobRequest& request, v1::GetJobResponse& response);
  absl::Status List(const v1::ListJobsRequest& request, v1::ListJobsResponse& response);
  absl::Status Watch(const Caller& caller, const v1::WatchJobRequest& request, Sender<v1::WatchJobResponse> send);
  absl::Status Cancel(const v1::CancelJobRequest& request, v1::CancelJobResponse& response);
  absl::Status Delete(const v1::DeleteJobRequest& request);

 private:
  absl::StatusOr<v1::Job> Submit(const Caller& caller, const v1::CreateJobRequest& request);

  const ApiContext& context_;
};

}  // namespace inr
