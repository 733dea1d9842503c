// How a job is kept in the tables `jobs` and `job_inputs`. Only JobQueue uses this.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/job.pb.h"

#include "server/storage/database.h"

namespace inr {

struct JobRow {
  v1::Job job;
  absl::Duration ttl;
  // The digests of blobs that the job holds a reference to, or empty.
  std::string checkpoint;
  std::string preview;
  // `preview` answers the first `previews_served` requests.
  int64_t previews_requested = 0;
  int64_t previews_served = 0;
  // Attempts whose worker vanished since the last checkpoint.
  int64_t lost_attempts = 0;
  absl::Time lease_end_time;
};

// Stores a job that has not run yet.
absl::Status InsertJob(Transaction& transaction, const JobRow& row, std::string_view request_id);
absl::Status UpdateJob(Transaction& transaction, const JobRow& row);
// `selection` is the constant SQL that follows WHERE.
absl::StatusOr<std::vector<JobRow>> SelectJobs(Transaction& transaction, std::string_view selection,
                                               std::initializer_list<SqlParameter> parameters);
// NOT_FOUND for an unknown id.
absl::StatusOr<JobRow> SelectJob(Transaction& transaction, std::string_view id);

// The caller counts the references to the blobs of a job's inputs.
absl::Status InsertInput(Transaction& transaction, std::string_view id, std::string_view name, std::string_view sha256);
// The digest, or empty if the job has no such input.
absl::StatusOr<std::string> SelectInput(Transaction& transaction, std::string_view id, std::string_view name);
// Returns the digest of each.
absl::StatusOr<std::vector<std::string>> DeleteInputs(Transaction& transaction, std::string_view id);

}  // namespace inr
