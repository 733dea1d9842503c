// A comparison's calls to the server.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/job.pb.h"

#include "client/cli/commands.h"
#include "client/cli/compare/results.h"
#include "client/cpp/temporary_signals.h"

namespace inr::cli {

// The folder for the plates' pictures, inside the report's.
inline constexpr char kFiguresFolder[] = "figures";

// Makes one call at a time, so that no timed fit shares the cores with another or with an evaluation. It leaves nothing
// on the server unless it was asked to keep it.
class Runner {
 public:
  // `job` and `upload` give the labels and the lifetime of what is stored.
  Runner(const Invocation& invocation, v1::CreateJobRequest job, v1::UploadSignalRequest upload);

  // Uploads the inputs, makes the design, and has the server check each variant on each input. The results have no
  // trials yet.
  absl::StatusOr<Results> Prepare();

  // Adds each trial to `results`, failed ones too, until an interrupt. The figures' folder must exist.
  void Run(Results& results);

 private:
  struct Uploaded {
    std::string signal;
    std::string reference;  // Empty if there is none.
  };

  absl::StatusOr<std::string> Upload(const std::string& path);
  v1::CreateJobRequest Request(size_t input, const Variant& variant) const;
  // Submits a job and takes it back at once. Returns its options as the server filled them in.
  absl::StatusOr<v1::FitOptions> Rehearse(const v1::CreateJobRequest& request) const;
  // Cancels the job if it has not ended, and unless `keep` is set deletes it and its model.
  void Dismiss(const v1::Job& job, bool keep) const;
  absl::Status RunTrial(const Results& results, Trial& trial) const;
  // Saves a view of a scene, and times its frames.
  absl::Status RenderScene(const Results& results, const v1::Model& model, Trial& trial) const;
  absl::StatusOr<Plate> MakePlate(const Results& results, const Trial& trial, std::optional<int> level) const;

  const Invocation& invocation_;
  const v1::CreateJobRequest job_;
  client::TemporarySignals signals_;
  std::vector<Uploaded> uploaded_;  // For each input.
  std::string extractor_;
};

}  // namespace inr::cli
