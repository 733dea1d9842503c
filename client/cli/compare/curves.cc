#include "client/cli/compare/curves.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "client/cli/compare/html.h"

namespace inr::cli {
namespace {

constexpr int kPoints = 80;

double ValueAt(const std::vector<Point>& curve, double x) {
  const auto after = std::ranges::lower_bound(curve, x, {}, &Point::x);
  if (after == curve.begin()) return curve.front().y;
  if (after == curve.end()) return curve.back().y;
  const Point& before = *(after - 1);
  return std::lerp(before.y, after->y, (x - before.x) / (after->x - before.x));
}

std::vector<Point> CurveOf(const Trial& trial, Against against, bool held_out) {
  std::vector<Point> curve;
  if (!trial.model) return curve;
  for (const v1::CurvePoint& recorded : trial.model->curve()) {
    if (held_out && !recorded.has_held_out_psnr()) continue;
    const Point point = {against == Against::kSteps ? static_cast<double>(recorded.step()) : recorded.train_seconds(),
                         held_out ? recorded.held_out_psnr() : recorded.psnr()};
    if (std::isfinite(point.y) && point.x > (curve.empty() ? 0 : curve.back().x)) curve.push_back(point);
  }
  return curve;
}

}  // namespace

std::vector<Point> MeanCurve(const std::vector<std::vector<Point>>& curves) {
  double first = 0;
  double last = 0;
  for (const std::vector<Point>& curve : curves) {
    first = std::max(first, curve.front().x);
    last = std::max(last, curve.back().x);
  }
  std::vector<Point> mean;
  for (int i = 0; i < (last > first ? kPoints : 1); ++i) {
    // Closer together at the start, where a curve bends, and where a logarithmic axis spreads it out.
    const double x = std::lerp(first, last, std::pow(i / (kPoints - 1.0), 2));
    double sum = 0;
    for (const std::vector<Point>& curve : curves) sum += ValueAt(curve, x);
    mean.push_back({x, sum / curves.size()});
  }
  return mean;
}

std::vector<Line> LearningCurves(const Results& results, std::optional<size_t> input, Against against) {
  std::vector<Line> lines;
  for (size_t variant = 0; variant < results.design.variants.size(); ++variant) {
    for (const bool held_out : {false, true}) {
      std::vector<std::vector<Point>> curves;
      for (const Trial* trial : results.Of(variant, input)) {
        if (std::vector<Point> curve = CurveOf(*trial, against, held_out); !curve.empty())
          curves.push_back(std::move(curve));
      }
      if (curves.empty()) continue;
      lines.push_back({.label = results.design.variants[variant].label() + (held_out ? ", held-out" : ""),
                       .color = ColorOf(variant),
                       .dashed = held_out,
                       .points = MeanCurve(curves)});
    }
  }
  return lines;
}

}  // namespace inr::cli
