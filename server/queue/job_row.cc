#include "server/queue/job_row.h"

#include <utility>

#include "server/base/status.h"
#include "server/storage/clock.h"

namespace inr {

absl::Status InsertJob(Transaction& transaction, const JobRow& row, std::string_view request_id) {
  const v1::Job& job = row.job;
  // The column holds 0 for a job that is kept until it is deleted.
  const int64_t ttl =
      row.ttl == absl::InfiniteDuration() ? 0 : absl::ToInt64Microseconds(absl::Ceil(row.ttl, absl::Microseconds(1)));
  return transaction.Execute(
      "INSERT INTO jobs (id, state, model, request_id, ttl, expire_time, record) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7)",
      {job.id(), job.state(), job.model(), request_id, ttl, ExpiryMicros(job), job});
}

absl::Status UpdateJob(Transaction& transaction, const JobRow& row) {
  return transaction.Execute(
      "UPDATE jobs SET state = $2, checkpoint_blob = $3, preview_blob = $4, previews_requested = $5, "
      "previews_served = $6, lost_attempts = $7, lease_end_time = $8, expire_time = $9, record = $10 WHERE id = $1",
      {row.job.id(), row.job.state(), row.checkpoint, row.preview, row.previews_requested, row.previews_served,
       row.lost_attempts, absl::ToUnixMicros(row.lease_end_time), ExpiryMicros(row.job), row.job});
}

absl::StatusOr<std::vector<JobRow>> SelectJobs(Transaction& transaction, std::string_view selection,
                                               std::initializer_list<SqlParameter> parameters) {
  const std::string sql = absl::StrCat(
      "SELECT record, ttl, checkpoint_blob, preview_blob, previews_requested, previews_served, "
      "lost_attempts, lease_end_time FROM jobs WHERE ",
      selection);
  INR_ASSIGN_OR_RETURN(const std::vector<Row> rows, transaction.Query(sql, parameters));
  std::vector<JobRow> jobs;
  for (const Row& row : rows) {
    INR_ASSIGN_OR_RETURN(v1::Job job, row.Parse<v1::Job>(0));
    jobs.push_back({.job = std::move(job),
                    .ttl = row.Integer(1) == 0 ? absl::InfiniteDuration() : absl::Microseconds(row.Integer(1)),
                    .checkpoint = row.Text(2),
                    .preview = row.Text(3),
                    .previews_requested = row.Integer(4),
                    .previews_served = row.Integer(5),
                    .lost_attempts = row.Integer(6),
                    .lease_end_time = absl::FromUnixMicros(row.Integer(7))});
  }
  return jobs;
}

absl::StatusOr<JobRow> SelectJob(Transaction& transaction, std::string_view id) {
  INR_ASSIGN_OR_RETURN(std::vector<JobRow> rows, SelectJobs(transaction, "id = $1", {id}));
  if (rows.empty()) return absl::NotFoundError(absl::StrCat("job ", Quoted(id), " does not exist"));
  return std::move(rows.front());
}

absl::Status InsertInput(Transaction& transaction, std::string_view id, std::string_view name,
                         std::string_view sha256) {
  return transaction.Execute("INSERT INTO job_inputs (job, name, blob) VALUES ($1, $2, $3)", {id, name, sha256});
}

absl::StatusOr<std::string> SelectInput(Transaction& transaction, std::string_view id, std::string_view name) {
  INR_ASSIGN_OR_RETURN(const std::vector<Row> rows,
                       transaction.Query("SELECT blob FROM job_inputs WHERE job = $1 AND name = $2", {id, name}));
  return rows.empty() ? "" : rows.front().Text(0);
}

absl::StatusOr<std::vector<std::string>> DeleteInputs(Transaction& transaction, std::string_view id) {
  INR_ASSIGN_OR_RETURN(const std::vector<Row> rows,
                       transaction.Query("DELETE FROM job_inputs WHERE job = $1 RETURNING blob", {id}));
  std::vector<std::string> digests;
  digests.reserve(rows.size());
  for (const Row& row : rows) digests.push_back(row.Text(0));
  return digests;
}

}  // namespace inr
