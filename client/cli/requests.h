// Turns arguments into the API's messages. Only the syntax is checked here: ranges and defaults are the server's.
// INVALID_ARGUMENT names the flag.
#pragma once

#include "absl/status/statusor.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/query.pb.h"
#include "inr/v1/signal.pb.h"

#include "client/cli/arguments.h"
#include "client/cpp/client.h"

namespace inr::cli {

absl::StatusOr<v1::FitOptions> MakeFitOptions(const Arguments& arguments);
absl::StatusOr<v1::CreateJobRequest> MakeCreateJobRequest(const Arguments& arguments);
absl::StatusOr<v1::UploadSignalRequest> MakeUploadSignalRequest(const Arguments& arguments);
absl::StatusOr<v1::ImportModelRequest> MakeImportModelRequest(const Arguments& arguments);
absl::StatusOr<v1::Source> MakeSource(const Arguments& arguments);
// The format follows from the output's extension.
absl::StatusOr<v1::View> MakeView(const Arguments& arguments);
// Whether any flag is one that only a scene's render takes.
bool AsksForViews(const Arguments& arguments);
// Without the cameras of --cameras and --split.
absl::StatusOr<v1::RenderViewsRequest> MakeRenderViewsRequest(const Arguments& arguments);
absl::StatusOr<v1::ExtractMeshRequest> MakeExtractMeshRequest(const Arguments& arguments);
absl::StatusOr<client::QueryOptions> MakeQueryOptions(const Arguments& arguments);
v1::EvaluateModelRequest MakeEvaluateModelRequest(const Arguments& arguments);
absl::StatusOr<v1::Job::State> MakeStateFilter(const Arguments& arguments);

}  // namespace inr::cli
