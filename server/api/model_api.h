#pragma once

#include "absl/status/status.h"
#include "inr/v1/model.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"
#include "server/api/model_source.h"
#include "server/api/slots.h"

namespace inr {

class ModelApi {
 public:
  // This many evaluations run at once, and further ones wait their turn.
  static constexpr int kMaxEvaluations = 2;

  explicit ModelApi(const ApiContext& context) : context_(context), source_(context) {}

  absl::Status Get(const v1::GetModelRequest& request, v1::GetModelResponse& response);
  absl::Status List(const v1::ListModelsRequest& request, v1::ListModelsResponse& response);
  absl::Status Delete(const v1::DeleteModelRequest& request);
  absl::Status Export(const v1::ExportModelRequest& request, Sender<v1::ExportModelResponse> send);
  absl::Status Import(const Caller& caller, Receiver<v1::ImportModelRequest> receive,
                      v1::ImportModelResponse& response);
  absl::Status Evaluate(const Caller& caller, const v1::EvaluateModelRequest& request,
                        v1::EvaluateModelResponse& response);

 private:
  const ApiContext& context_;
  ModelSource source_;
  // Each holds a decoded reference and the model's answer for it.
  Slots evaluations_{kMaxEvaluations, "evaluations"};
};

}  // namespace inr
