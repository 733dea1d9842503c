#pragma once

#include "absl/status/status.h"
#include "inr/v1/query.pb.h"

#include "server/api/call.h"
#include "server/serving/model.h"

namespace inr {

// Answers one message of points or rays, whatever its `source` says.
absl::Status AnswerQuery(const Caller& caller, const Model& model, const v1::QueryRequest& request, v1::Tensor& answer);

}  // namespace inr
