// Resources as text for people, and as JSON for programs.
#pragma once

#include <string>

#include "google/protobuf/message.h"
#include "inr/v1/architecture.pb.h"
#include "inr/v1/job.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/signal.pb.h"

namespace inr::cli {

// Protobuf's JSON form on one line, with zero-valued fields shown.
std::string Json(const google::protobuf::Message& message);

// One line, without its end: "step 1200, 38.2 dB, 4.1M samples/s, 3 s left".
std::string Summary(const v1::Progress& progress);

// A line for each field.
std::string Text(const v1::Job& job);
std::string Text(const v1::Model& model);
std::string Text(const v1::Signal& signal);

// A line for each resource.
std::string Text(const v1::ListJobsResponse& list);
std::string Text(const v1::ListModelsResponse& list);
std::string Text(const v1::ListSignalsResponse& list);
std::string Text(const v1::ListArchitecturesResponse& list);

}  // namespace inr::cli
