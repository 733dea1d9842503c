// The `compare` command. docs/compare.md is its manual.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iostream>
#include <system_error>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/compare/page.h"
#include "client/cli/compare/runner.h"
#include "client/cli/compare/tables.h"
#include "client/cli/files.h"
#include "client/cli/requests.h"
#include "client/cli/text.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

namespace fs = std::filesystem;

// When what a killed command leaves on the server expires. The signals must outlast the whole comparison.
constexpr absl::Duration kJobTtl = absl::Hours(24);
constexpr absl::Duration kSignalTtl = absl::Hours(24 * 30);

// Fails now, and not after hours of training.
absl::Status MakeFolders(const fs::path& folder) {
  for (const fs::path& path : {folder, folder / kFiguresFolder}) {
    std::error_code error;
    fs::create_directories(path, error);
    if (error || access(path.c_str(), W_OK) != 0) {
      return absl::ErrnoToStatus(error ? error.value() : errno,
                                 absl::StrCat("cannot write to ", Quoted(path.string())));
    }
  }
  return absl::OkStatus();
}

// One file that cannot be written does not keep the others from being written.
absl::Status Report(const Arguments& arguments, const Results& results) {
  const fs::path folder = arguments.output;
  const Sheet summary = SummarySheet(results);
  const Sheet fits = FitsSheet(results);
  absl::Status status = WriteFile(folder / kSummaryFile, Csv(summary));
  status.Update(WriteFile(folder / kFitsFile, Csv(fits)));
  status.Update(WriteFile(folder / kPageFile, Page(results)));
  if (status.ok()) std::cerr << absl::StrCat("Wrote ", (folder / kPageFile).string(), "\n");

  google::protobuf::Struct json;
  (*json.mutable_fields())["budget"].set_string_value(results.design.budget);
  (*json.mutable_fields())["summary"] = JsonValue(summary);
  (*json.mutable_fields())["fits"] = JsonValue(fits);
  status.Update(WriteStandardOutput(arguments.json ? Json(json) : SummaryText(results)));
  return status;
}

absl::Status Outcome(const Results& results) {
  if (results.trials.size() < results.planned()) return absl::CancelledError();
  const auto has_failed = [](const Trial& trial) { return !trial.error.empty(); };
  const auto first = std::ranges::find_if(results.trials, has_failed);
  if (first == results.trials.end()) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(std::ranges::count_if(results.trials, has_failed), " of ", results.planned(),
                                         " fits failed, first ", results.Name(*first), ": ", first->error));
}

}  // namespace

absl::Status Compare(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  INR_ASSIGN_OR_RETURN(v1::CreateJobRequest job, MakeCreateJobRequest(arguments));
  INR_ASSIGN_OR_RETURN(v1::UploadSignalRequest upload, MakeUploadSignalRequest(arguments));
  if (!arguments.keep) {
    job.mutable_ttl()->set_seconds(absl::ToInt64Seconds(kJobTtl));
    upload.mutable_ttl()->set_seconds(absl::ToInt64Seconds(kSignalTtl));
  }

  Runner runner(invocation, std::move(job), std::move(upload));
  INR_ASSIGN_OR_RETURN(Results results, runner.Prepare());
  INR_RETURN_IF_ERROR(MakeFolders(arguments.output));
  std::cerr << Protocol(results) + "\n";
  runner.Run(results);
  if (!results.trials.empty()) INR_RETURN_IF_ERROR(Report(arguments, results));
  return Outcome(results);
}

}  // namespace inr::cli
