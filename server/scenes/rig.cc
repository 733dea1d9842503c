#include "server/scenes/rig.h"

#include <algorithm>
#include <cmath>

namespace inr {
namespace {

using kernels::Vec3d;
using Matrix = kernels::Matrix<double>;

constexpr int64_t kMaxPoints = 4096;
constexpr size_t kMaxDepthViews = 128;
constexpr size_t kLeastPointsSeen = 8;
constexpr double kLeastAgreement = 0.75;

Matrix Diagonal(double value) { return {{{value, 0, 0}, {0, value, 0}, {0, 0, value}}}; }

void AddOuterProduct(Matrix& sum, Vec3d v, double weight) {
  for (int row = 0; row < 3; ++row) sum.rows[row] = sum.rows[row] + v * (v[row] * weight);
}

// By Cramer's rule.
Vec3d Solve(const Matrix& matrix, Vec3d b) {
  const auto& [x, y, z] = matrix.rows;
  return (Cross(y, z) * b.x + Cross(z, x) * b.y + Cross(x, y) * b.z) * (1 / Dot(x, Cross(y, z)));
}

// People hold a camera level, however they tilt it: up is across all the pictures' rows, and otherwise their mean up.
Vec3d FindUp(const std::vector<TrainingView>& views, Vec3d forward) {
  const double weight = 1.0 / std::ssize(views);
  Matrix rows = Diagonal(0.02);
  Vec3d up = {};
  Vec3d right = {};
  for (const TrainingView& view : views) {
    AddOuterProduct(rows, view.Direction({1, 0, 0}), weight);
    up = up + view.Direction({0, -1, 0}) * weight;
    right = right + view.Direction({1, 0, 0}) * weight;
  }
  // Pictures stored on their side, taken all round and mostly from above.
  if (Length(right) > 0.7 && Length(up) < 0.35) return Normalized(right) * (Dot(right, forward) > 0 ? -1.0 : 1.0);
  return Length(up) > 1e-3 ? Normalized(Solve(rows, up)) : Normalized(views.front().Direction({0, -1, 0}));
}

void FindTarget(const std::vector<TrainingView>& views, Rig& rig) {
  const double weight = 1.0 / std::ssize(views);
  // The excess over 1 leaves parallel axes with a solution, which is among the cameras.
  Matrix across = Diagonal(1 + 1e-5);
  Vec3d pull = {};
  for (const TrainingView& view : views) {
    const Vec3d axis = Normalized(view.axis());
    const Vec3d offset = view.camera().position - rig.centre;
    AddOuterProduct(across, axis, -weight);
    pull = pull + (offset - axis * Dot(axis, offset)) * weight;
  }
  const Vec3d point = rig.centre + Solve(across, pull);
  double before = 0;
  double behind = 0;
  for (const TrainingView& view : views) {
    const Vec3d offset = point - view.camera().position;
    if (!(Length(offset) > 0.01 * rig.spread) || rig.spread == 0) continue;
    before += view.Sees(point) ? weight : 0;
    behind += view.Sees(view.camera().position - offset) ? weight : 0;
  }
  if (before >= kLeastAgreement) rig.target = point;
  rig.faces_away = behind >= kLeastAgreement;
}

std::vector<Vec3d> SamplePoints(const Signal& scene) {
  std::vector<Vec3d> points;
  const auto found = scene.arrays.find(Signal::kPoints);
  if (found == scene.arrays.end()) return points;
  const int64_t all = found->second.size() / 3;
  for (int64_t i = 0, count = std::min(all, kMaxPoints); i < count; ++i) {
    const float* point = &found->second.values<float>()[3 * (i * all / count)];
    points.push_back({point[0], point[1], point[2]});
  }
  return points;
}

void FindContent(const Signal& scene, const std::vector<TrainingView>& views, Rig& rig) {
  const std::vector<Vec3d> points = SamplePoints(scene);
  const auto ranges = scene.arrays.find(Signal::kDepthRanges);
  std::vector<bool> seen(points.size());
  std::vector<double> nearest;
  Vec3d offsets = {};
  for (const TrainingView& view : Thinned(views, kMaxDepthViews)) {
    std::vector<double> distances;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!view.Sees(points[i])) continue;
      seen[i] = true;
      distances.push_back(Length(points[i] - view.camera().position));
    }
    double middle = 0;
    if (const float* range =
            ranges == scene.arrays.end() ? nullptr : &ranges->second.values<float>()[2L * view.index()];
        range != nullptr && range[0] > 0) {
      nearest.push_back(range[0]);
      middle = 2 / (1.0 / range[0] + 1.0 / range[1]);  // Halfway in disparity.
    } else if (distances.size() >= kLeastPointsSeen) {
      nearest.push_back(Quantile(distances, 0.005));
      middle = Quantile(distances, 0.5);
    } else {
      continue;
    }
    offsets = offsets + (view.camera().position - rig.centre) + view.axis() * middle;
  }
  if (nearest.empty() || !(Quantile(nearest, 0.03) > 0)) return;
  rig.content = {Quantile(nearest, 0.03), rig.centre + offsets * (1.0 / std::ssize(nearest))};
  for (size_t i = 0; i < points.size(); ++i) {
    if (seen[i]) rig.points.push_back(points[i]);
  }
}

}  // namespace

Rig MeasureRig(const Signal& scene, const std::vector<TrainingView>& views) {
  const double weight = 1.0 / std::ssize(views);
  const Vec3d first = views.front().camera().position;
  Rig rig = {};
  for (const TrainingView& view : views) {
    rig.centre = rig.centre + (view.camera().position - first) * weight;
    rig.forward = rig.forward + view.axis() * weight;
  }
  rig.centre = rig.centre + first;
  for (const TrainingView& view : views) rig.spread = std::max(rig.spread, Length(view.camera().position - rig.centre));
  rig.up = FindUp(views, rig.forward);
  FindTarget(views, rig);
  FindContent(scene, views, rig);
  return rig;
}

double Quantile(std::vector<double> values, double share) {
  const auto at = values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

}  // namespace inr
