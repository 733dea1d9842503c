// The learning curves of a comparison.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "client/cli/compare/chart.h"
#include "client/cli/compare/results.h"

namespace inr::cli {

// The mean of curves that are sampled at different places, in a bounded number of points. One that has ended keeps its
// last value. Each is as a Line's points.
std::vector<Point> MeanCurve(const std::vector<std::vector<Point>>& curves);

enum class Against : uint8_t { kSeconds, kSteps };

// For each variant, the mean PSNR of its trials on one input or on all. That of the held-out samples is dashed.
std::vector<Line> LearningCurves(const Results& results, std::optional<size_t> input, Against against);

}  // namespace inr::cli
