#pragma once

#include "absl/status/status.h"
#include "inr/v1/model.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"

namespace inr {

class ModelApi {
 public:
  explicit ModelApi(const ApiContext& context) : context_(context) {}

  absl::Status Get(const v1::GetModelRequest& request, v1::GetModelResponse& response);
  absl::Status List(const v1::ListModelsRequest& request, v1::ListModelsResponse& response);
  absl::Status Delete(const v1::DeleteModelRequest& request);
  absl::Status Export(const v1::ExportModelRequest& request, Sender<v1::ExportModelResponse> send);
  absl::Status Import(const Caller& caller, Receiver<v1::ImportModelRequest> receive,
                      v1::ImportModelResponse& response);

 private:
  const ApiContext& context_;
};

}  // namespace inr
