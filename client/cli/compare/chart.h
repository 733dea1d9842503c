// Line charts as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inr::cli {

struct Point {
  double x;
  double y;
};

struct Line {
  std::string label;
  std::string color;
  bool dashed = false;
  std::vector<Point> points;  // Finite, with x above 0 and rising. Not empty.
};

// Draws PSNR against x, on a logarithmic axis if the lines end far apart. Empty if there are no lines.
std::string Chart(const std::vector<Line>& lines, std::string_view x_title);

}  // namespace inr::cli
