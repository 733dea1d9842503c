// Resources as text for people, and as JSON for programs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

// One line, without its end: "PSNR 38.21 dB (peak 1), SSIM 0.9712, gradient PSNR 31.04 dB". A scene's ends in
// "over 25 views on white".
std::string Summary(const v1::Score& score, const v1::Domain& domain);

// "1 view", "2 views".
std::string Counted(int64_t count, std::string_view noun);

// A line that names the frames without a picture, or nothing.
std::string SkippedFrames(const v1::Scene& scene);

// Rows of equal length, in aligned columns.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// "training", "held-out" or "reference".
std::string SplitName(v1::Score::Split split);

// "24x16": cycles across the signal, x first.
std::string Band(const v1::Level& level);

// The name and value of each option that is set, as --set takes them.
std::vector<std::pair<std::string, std::string>> SettingsOf(const v1::FitOptions& options);

// "38.21 dB (training), 30.02 dB (held-out)".
std::string Psnrs(const v1::Model& model);

// What a fit has found: lines for a scene's layout, for each score, and for the levels of detail.
std::string Findings(const v1::Model& model);

// A line for each field.
std::string Text(const v1::Job& job);
std::string Text(const v1::Model& model);
std::string Text(const v1::Signal& signal);
// A line for each option.
std::string Text(const v1::Architecture& architecture);

// A line for each resource.
std::string Text(const v1::ListJobsResponse& list);
std::string Text(const v1::ListModelsResponse& list);
std::string Text(const v1::ListSignalsResponse& list);
std::string Text(const v1::ListArchitecturesResponse& list);

}  // namespace inr::cli
