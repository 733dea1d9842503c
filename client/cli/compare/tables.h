// A comparison's numbers, for programs and for people.
#pragma once

#include <string>
#include <vector>

#include "client/cli/compare/results.h"
#include "client/cli/compare/sheet.h"

namespace inr::cli {

// A row for each variant, and one for each trial. The columns are the same for every comparison.
Sheet SummarySheet(const Results& results);
Sheet FitsSheet(const Results& results);

// The measures that any trial has.
std::vector<Measure> MeasuresIn(const Results& results);

// "31.20" and "± 0.42". The second is empty for a single value, and for a cost that does not vary.
struct StatisticText {
  std::string mean = "-";
  std::string deviation;
};
StatisticText Show(const std::optional<Statistic>& statistic, const Measure& measure);

// "6", or "5 of 6" if one has no model.
std::string FitCount(const Trials& trials);

// Sentences that say what was fitted, and what the means and deviations are over.
std::string Protocol(const Results& results);
std::string StatisticsNote(const Results& results);

// The summary for a terminal, with the reason for each failure.
std::string SummaryText(const Results& results);

}  // namespace inr::cli
