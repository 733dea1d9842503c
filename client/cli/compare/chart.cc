#include "client/cli/compare/chart.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>

#include "client/cli/compare/html.h"

namespace inr::cli {
namespace {

constexpr double kWidth = 580;
constexpr double kHeight = 330;
// The edges of the plot.
constexpr double kLeft = 50;
constexpr double kRight = kWidth - 18;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 44;
// How far the chart reaches below the worst final score, in dB. The first steps would flatten everything else.
constexpr double kDepth = 10;
// The axis is logarithmic once one line is this many times as long as another.
constexpr double kLogRatio = 5;

struct Axis {
  double low;
  double high;
  bool logarithmic = false;

  // 0 at `low` and 1 at `high`.
  double Share(double value) const {
    return logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  }

  // A round distance that gives up to eight ticks.
  double Spacing() const {
    const double least = (high - low) / 8;
    const double unit = std::pow(10, std::floor(std::log10(least)));
    for (const double factor : {1, 2, 5}) {
      if (factor * unit >= least) return factor * unit;
    }
    return 10 * unit;
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    if (logarithmic) {
      for (int power = std::floor(std::log10(low)); std::pow(10, power) <= high; ++power) {
        ticks.push_back(std::pow(10, power));
        if (high < 1000 * low) ticks.push_back(3 * ticks.back());
      }
    } else {
      const double first = std::floor(low / Spacing());
      for (int i = 0; i < 10; ++i) ticks.push_back((first + i) * Spacing());
    }
    std::erase_if(ticks, [&](double tick) { return Share(tick) < -1e-9 || Share(tick) > 1 + 1e-9; });
    return ticks;
  }
};

struct Axes {
  Axis x;
  Axis y;
};

Axes AxesFor(const std::vector<Line>& lines) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Point least = {kInfinity, kInfinity};
  Point least_end = least;
  Point most = {0, -kInfinity};
  for (const Line& line : lines) {
    least_end = {std::min(least_end.x, line.points.back().x), std::min(least_end.y, line.points.back().y)};
    for (const Point& point : line.points) {
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      most = {std::max(most.x, point.x), std::max(most.y, point.y)};
    }
  }
  const bool logarithmic = most.x > kLogRatio * least_end.x;
  return {.x = {logarithmic ? std::max(least.x, least_end.x / 100) : 0, most.x, logarithmic},
          .y = {std::floor(std::max(least.y, least_end.y - kDepth)), std::floor(most.y) + 1}};
}

std::string TickText(double value) {
  if (value >= 1e6) return std::format("{:g}M", value / 1e6);
  return value >= 1e3 ? std::format("{:g}k", value / 1e3) : std::format("{:g}", value);
}

void AppendGrid(const Axes& axes, std::string& svg) {
  static constexpr char kTick[] = R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)"
                                  R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)";
  for (const double tick : axes.x.Ticks()) {
    const double x = std::lerp(kLeft, kRight, axes.x.Share(tick));
    svg += std::format(kTick, x, kTop, x, kBottom, x, kBottom + 17, "middle", TickText(tick));
  }
  for (const double tick : axes.y.Ticks()) {
    const double y = std::lerp(kBottom, kTop, axes.y.Share(tick));
    svg += std::format(kTick, kLeft, y, kRight, y, kLeft - 7, y + 4, "end", TickText(tick));
  }
}

// In the plot's own coordinates. A line of one point is a dot, since its ends are round.
void AppendLine(const Line& line, const Axes& axes, std::string& svg) {
  svg +=
      std::format(R"(<polyline stroke="{}"{} points=")", line.color, line.dashed ? R"( stroke-dasharray="2 4")" : "");
  for (size_t i = 0; i < std::max<size_t>(line.points.size(), 2); ++i) {
    const Point& point = line.points[i % line.points.size()];
    svg += std::format("{:.1f},{:.1f} ", (kRight - kLeft) * axes.x.Share(point.x),
                       (kBottom - kTop) * (1 - axes.y.Share(point.y)));
  }
  svg += std::format(R"("><title>{}</title></polyline>)", Escaped(line.label));
}

}  // namespace

std::string Chart(const std::vector<Line>& lines, std::string_view x_title) {
  if (lines.empty()) return "";
  const Axes axes = AxesFor(lines);
  const std::string title = Escaped(x_title) + (axes.x.logarithmic ? " (logarithmic)" : "");
  std::string svg =
      std::format(R"(<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="PSNR against {}">)", kWidth, kHeight, title);
  AppendGrid(axes, svg);
  svg += std::format(R"(<text x="{:g}" y="{:g}" text-anchor="middle">{}</text>)", (kLeft + kRight) / 2, kHeight - 6,
                     title);
  svg += std::format(R"svg(<text transform="translate(12 {:g}) rotate(-90)" text-anchor="middle">PSNR, dB</text>)svg",
                     (kTop + kBottom) / 2);
  // An inner drawing clips what lies outside it.
  svg +=
      std::format(R"(<svg x="{:g}" y="{:g}" width="{:g}" height="{:g}">)", kLeft, kTop, kWidth - kLeft, kBottom - kTop);
  for (const Line& line : lines) AppendLine(line, axes, svg);
  return svg + "</svg></svg>\n";
}

}  // namespace inr::cli
