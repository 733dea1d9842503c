#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "inr/v1/job.pb.h"

#include "client/cpp/client.h"

namespace indicators {
class ProgressBar;
}

namespace inr::cli {

// Shows progress on standard error: on a terminal as a bar that is erased at the end, and otherwise as a plain
// line every few seconds.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ~ProgressDisplay();

  void Show(const v1::Job& job);
  void Show(const v1::Progress& progress);
  void Show(double fraction, const std::string& text);

 private:
  std::unique_ptr<indicators::ProgressBar> bar_;  // Null without a terminal.
  absl::Time last_line_time_;
};

// Shows the job's progress until it has ended, and returns it.
absl::StatusOr<v1::Job> WaitWithProgress(const client::Client& client, std::string_view id);

}  // namespace inr::cli
