#pragma once

#include <string>

#include "client/cli/compare/results.h"

namespace inr::cli {

// The files of a report, beside the plates' pictures.
inline constexpr char kPageFile[] = "index.html";
inline constexpr char kSummaryFile[] = "summary.csv";
inline constexpr char kFitsFile[] = "fits.csv";

// The comparison as one HTML page: its tables, its learning curves, and each input's plates.
std::string Page(const Results& results);

}  // namespace inr::cli
