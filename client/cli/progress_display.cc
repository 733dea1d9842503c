#include "client/cli/progress_display.h"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <iostream>

#include "absl/time/clock.h"
#include "indicators/progress_bar.hpp"

#include "client/cli/text.h"

namespace inr::cli {
namespace {

constexpr absl::Duration kLineInterval = absl::Seconds(5);
constexpr char kEraseLine[] = "\r\x1b[K";
constexpr int kBarColumns = 18;  // With the text, this fits 80 columns.

}  // namespace

ProgressDisplay::ProgressDisplay() : last_line_time_(absl::Now()) {
  namespace option = indicators::option;
  if (isatty(STDERR_FILENO) == 0) return;
  bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{kBarColumns}, option::ShowPercentage{true},
                                                   option::Stream{std::cerr});
}

ProgressDisplay::~ProgressDisplay() {
  if (bar_) std::cerr << kEraseLine;
}

void ProgressDisplay::Show(const v1::Job& job) {
  if (job.state() == v1::Job::QUEUED) Show(job.progress().fraction(), "queued");
  if (job.state() == v1::Job::RUNNING) Show(job.progress());
}

void ProgressDisplay::Show(const v1::Progress& progress) {
  if (progress.step() == 0) {
    Show(progress.fraction(), "starting");
  } else {
    Show(progress.fraction(), progress.fraction() < 1 ? Summary(progress) : "scoring");
  }
}

void ProgressDisplay::Show(double fraction, const std::string& text) {
  // A bar that reached 100 would end its line, and could not be erased.
  const int percent = std::clamp(static_cast<int>(100 * fraction), 0, 99);
  if (bar_) {
    std::cerr << kEraseLine;
    bar_->set_option(indicators::option::PostfixText{text});
    bar_->set_progress(percent);
  } else if (absl::Now() - last_line_time_ >= kLineInterval) {
    last_line_time_ = absl::Now();
    std::cerr << std::format("{}%: {}\n", percent, text);
  }
}

absl::StatusOr<v1::Job> WaitWithProgress(const client::Client& client, std::string_view id) {
  ProgressDisplay display;
  return client.WatchJob(id, [&](const v1::Job& job) { display.Show(job); });
}

}  // namespace inr::cli
