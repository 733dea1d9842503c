#pragma once

#include "absl/status/status.h"
#include "inr/v1/job.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"

namespace inr {

// Checks the files that `request` names against each other, and plans the fit for them. Sets the options of
// `submission`, and its inputs except for a signal that the request itself carries.
absl::Status PlanJob(const ApiContext& context, const Caller& caller, const v1::CreateJobRequest& request,
                     Submission& submission);

}  // namespace inr
