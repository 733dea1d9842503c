#include "server/scenes/layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "server/base/status.h"
#include "server/scenes/hull.h"
#include "server/scenes/rig.h"
#include "server/scenes/space.h"
#include "server/scenes/training_views.h"

namespace inr {
namespace {

using kernels::Vec3d;
using Numbers = google::protobuf::RepeatedField<double>;

constexpr size_t kMaxHullViews = 128;
// Past this share of its pixels outside the hull's box, what stands before a backdrop is not one object.
constexpr double kMostMissed = 0.05;
// A scene faces forward if no axis is more than 30 degrees from the mean, and the frustum that covers all views is
// not many times as wide as one of them. No frustum holds rays more than 75 degrees from its axis.
constexpr double kLeastAxisCosine = 0.866;
constexpr double kMostWidening = 3;
constexpr double kLeastRayCosine = 0.26;
constexpr double kLargest = 1e18;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

void Append(Vec3d v, Numbers* numbers) {
  for (const double number : {v.x, v.y, v.z}) numbers->Add(number);
}

Box Including(const Box& box, Vec3d p) {
  return {{std::min(box.lower.x, p.x), std::min(box.lower.y, p.y), std::min(box.lower.z, p.z)},
          {std::max(box.upper.x, p.x), std::max(box.upper.y, p.y), std::max(box.upper.z, p.z)}};
}

constexpr Box kNothing = {{kInfinity, kInfinity, kInfinity}, {-kInfinity, -kInfinity, -kInfinity}};

struct Placement {
  v1::SceneLayout::Space space;
  Box box;
  Vec3d focus;
  double near = 0;
  Numbers world_to_frustum;
};

std::vector<double> Distances(const std::vector<Vec3d>& points, Vec3d from) {
  std::vector<double> distances;
  distances.reserve(points.size());
  for (const Vec3d point : points) distances.push_back(Length(point - from));
  return distances;
}

class Estimator {
 public:
  Estimator(const Signal& scene, std::vector<TrainingView> views)
      : views_(std::move(views)), rig_(MeasureRig(scene, views_)), length_(rig_.spread > 0 ? rig_.spread : 1) {
    for (const TrainingView& view : views_) positions_.push_back(view.camera().position);
  }

  absl::StatusOr<v1::SceneLayout> Estimate(const v1::FitOptions& options, Compute compute) {
    INR_ASSIGN_OR_RETURN(Placement placed, Place(options, compute));
    if (!options.bounds().empty()) {
      placed.box = {VectorAt(options.bounds()), VectorAt(options.bounds(), 3)};
      const Box grown = Including(placed.box, placed.focus);
      if (Length(grown.upper - grown.lower) > Length(placed.box.upper - placed.box.lower))
        placed.focus = placed.box.centre();
    } else if (options.radiance().has_bounds_scale()) {
      const Vec3d growth = (placed.box.upper - placed.box.lower) * (0.5 * (options.radiance().bounds_scale() - 1));
      placed.box = {placed.box.lower - growth, placed.box.upper + growth};
    }
    v1::SceneLayout layout;
    layout.set_space(placed.space);
    Append(placed.box.lower, layout.mutable_lower());
    Append(placed.box.upper, layout.mutable_upper());
    Append(rig_.up, layout.mutable_up());
    Append(placed.focus, layout.mutable_focus());
    layout.set_near(placed.near);
    Append(background_, layout.mutable_background());
    *layout.mutable_world_to_frustum() = placed.world_to_frustum;
    INR_RETURN_IF_ERROR(Annotate(CheckLayout(layout), options.bounds().empty() ? "the scene's layout" : "bounds"));
    return layout;
  }

 private:
  absl::StatusOr<Placement> Place(const v1::FitOptions& options, Compute compute) {
    const v1::SceneLayout::Space space = options.radiance().space();
    const bool free = space == v1::SceneLayout::SPACE_UNSPECIFIED;
    if (free || space == v1::SceneLayout::BOUNDED) {
      const absl::StatusOr<std::optional<Placement>> object = AsObject(compute);
      if (object.ok() && *object) return **object;
      if (!object.ok() && options.bounds().empty()) return object.status();
      if (!object.ok()) return Placement{v1::SceneLayout::BOUNDED, {}, rig_.target.value_or(rig_.centre)};
    }
    if (free || space == v1::SceneLayout::FORWARD_FACING) {
      if (std::optional<Placement> frustum = AsFrustum(/*only_if_narrow=*/free)) return *std::move(frustum);
      if (!free) return Invalid("space: the cameras do not all face one way, so FORWARD_FACING cannot hold the scene");
    }
    Placement placed = AsSurroundings();
    if (space == v1::SceneLayout::BOUNDED) {
      // Nothing lies beyond these bounds, so they are wider.
      const Vec3d half = placed.box.upper - placed.focus;
      placed.space = space;
      placed.box = {placed.box.lower - half, placed.box.upper + half};
    }
    return placed;
  }

  absl::StatusOr<std::optional<Placement>> AsObject(Compute compute) {
    const std::vector<TrainingView> views = Thinned(views_, kMaxHullViews);
    const std::optional<Backdrop> backdrop = FindBackdrop(views);
    if (!backdrop) return std::nullopt;
    const Vec3d centre = rig_.target ? *rig_.target : rig_.content ? rig_.content->middle : Ahead(4 * length_);
    const double distance = Quantile(Distances(positions_, centre), 0.5);
    const std::optional<Hull> hull = FindHull(views, *backdrop, {centre, distance}, compute);
    if (!hull || hull->missed > kMostMissed) {
      if (backdrop->colour || (hull && !rig_.faces_away)) return std::nullopt;
      return Invalid("the cameras see nothing in common: ",
                     rig_.faces_away ? "they face away from each other" : "no point is opaque in all their pictures",
                     "; check the pictures' alpha and the poses' axes");
    }
    if (backdrop->colour) background_ = backdrop->colour->As<double>();
    return Placement{v1::SceneLayout::BOUNDED, hull->box, rig_.target.value_or(hull->box.centre())};
  }

  std::optional<Placement> AsFrustum(bool only_if_narrow) const {
    const Vec3d forward = Normalized(rig_.forward);
    const Vec3d right = Normalized(Cross(forward, MeanDirection({0, -1, 0})));
    const kernels::Matrix<double> axes = {{right, Cross(forward, right), forward}};
    if (Length(right) == 0) return std::nullopt;
    // With nothing else to go by, the subject is some widths of the cameras' patch away.
    const double guess = rig_.target ? std::min(0.5 * Length(*rig_.target - rig_.centre), 4 * length_) : 4 * length_;
    const double near = 0.85 * (rig_.content ? rig_.content->nearest : guess);

    // Of x / z, y / z and z. Along a ray the first two move steadily from their values at `near` to its own slopes.
    Box all = kNothing;
    Vec3d widest = {};
    for (const TrainingView& view : views_) {
      if (only_if_narrow && Dot(view.axis(), forward) < kLeastAxisCosine) return std::nullopt;
      Box own = kNothing;
      for (const auto [x, y] : view.Border()) {
        const Vec3d ray = axes * view.Ray(x, y);
        const Vec3d start = axes * (view.camera().position - rig_.centre) + ray * near;
        if (!(ray.z > kLeastRayCosine && start.z > 0.05 * near)) return std::nullopt;
        own = Including(own, {ray.x / ray.z, ray.y / ray.z, start.z});
        all = Including(all, {start.x / start.z, start.y / start.z, start.z});
      }
      all = Including(Including(all, own.lower), own.upper);
      widest = Including({widest, widest}, own.upper - own.lower).upper;
    }
    const Vec3d span = (all.upper - all.lower) * 1.02;
    if (only_if_narrow && span.x * span.y > kMostWidening * kMostWidening * widest.x * widest.y) return std::nullopt;

    const double plane = 0.99 * all.lower.z;
    const Vec3d middle = all.centre();
    const Vec3d looked_at = rig_.content ? rig_.content->middle : rig_.target.value_or(Ahead(2 * guess));
    const double depth = std::max(Dot(looked_at - rig_.centre, forward), near);
    Placement placed = {v1::SceneLayout::FORWARD_FACING, kNothing, Ahead(depth), near};
    for (const Vec3d row : {(axes.rows[0] - forward * middle.x) * (1 / (span.x * plane)),
                            (axes.rows[1] - forward * middle.y) * (1 / (span.y * plane)), forward * (1 / plane)}) {
      Append(row, &placed.world_to_frustum);
      placed.world_to_frustum.Add(-Dot(row, rig_.centre));
    }
    // What one view holds, to twice the depth of the focus.
    for (int corner = 0; corner < 8; ++corner) {
      const auto side = [&](int bit) { return (corner & bit) == 0 ? -0.5 : 0.5; };
      const Vec3d slopes = {middle.x + side(1) * widest.x, middle.y + side(2) * widest.y, 1};
      placed.box = Including(placed.box, rig_.centre + axes.TransposedTimes(slopes * (corner < 4 ? plane : 2 * depth)));
    }
    return placed;
  }

  Placement AsSurroundings() const {
    const Vec3d focus = rig_.target ? *rig_.target : rig_.content ? rig_.content->middle : rig_.centre;
    const std::vector<double> to_cameras = Distances(positions_, focus);
    const double to_points = rig_.points.empty() ? 0 : Quantile(Distances(rig_.points, focus), 0.95);
    double radius = 0;
    double near = 0;
    if (rig_.target) {
      const double distance = Quantile(to_cameras, 0.5);
      radius = rig_.points.empty() ? 0.5 * distance : std::clamp(to_points, 0.35 * distance, distance);
      near = 0.5 * std::max(std::ranges::min(to_cameras) - radius, 0.2 * std::ranges::min(to_cameras));
    } else {
      // A room or a street: the cameras are inside the subject.
      radius = rig_.points.empty() ? 2 * length_ : to_points;
      if (rig_.content) radius = std::max({radius, rig_.spread, rig_.content->nearest});
      near = 0.05 * radius;
    }
    if (rig_.content) near = 0.5 * rig_.content->nearest;
    return {v1::SceneLayout::UNBOUNDED, {focus + -radius, focus + radius}, focus, near};
  }

  Vec3d Ahead(double distance) const { return rig_.centre + Normalized(rig_.forward) * distance; }

  Vec3d MeanDirection(kernels::Vec3 own) const {
    Vec3d sum = {};
    for (const TrainingView& view : views_) sum = sum + view.Direction(own);
    return Normalized(sum);
  }

  std::vector<TrainingView> views_;
  Rig rig_;
  double length_;  // The cameras' spread, or 1 if they are all in one place.
  std::vector<Vec3d> positions_;
  Vec3d background_ = {1, 1, 1};
};

absl::Status CheckNumbers(std::string_view field, const Numbers& numbers, int count) {
  if (numbers.size() == count && std::ranges::all_of(numbers, [](double x) { return std::abs(x) < kLargest; }))
    return absl::OkStatus();
  return Invalid(field, " must be ", count, " finite numbers of a moderate size");
}

absl::Status CheckFrustum(const Numbers& matrix) {
  INR_RETURN_IF_ERROR(CheckNumbers("world_to_frustum", matrix, 12));
  const Vec3d rows[] = {VectorAt(matrix, 0), VectorAt(matrix, 4), VectorAt(matrix, 8)};
  const auto [least, most] = std::minmax({Length(rows[0]), Length(rows[1]), Length(rows[2])});
  const double volume = Dot(Normalized(rows[0]), Cross(Normalized(rows[1]), Normalized(rows[2])));
  if (least > 1 / kLargest && least > 1e-6 * most && std::abs(volume) > 1e-6) return absl::OkStatus();
  return Invalid("world_to_frustum cannot be inverted");
}

}  // namespace

absl::StatusOr<v1::SceneLayout> EstimateLayout(const Signal& scene, const v1::FitOptions& options, Compute compute) {
  if (!options.bounds().empty()) INR_RETURN_IF_ERROR(CheckNumbers("bounds", options.bounds(), 6));
  std::vector<TrainingView> views = TrainingViews(scene);
  if (views.empty()) return Invalid("the scene has no views to train on");
  return Estimator(scene, std::move(views)).Estimate(options, compute);
}

absl::Status CheckLayout(const v1::SceneLayout& layout) {
  if (layout.space() == v1::SceneLayout::SPACE_UNSPECIFIED || !v1::SceneLayout::Space_IsValid(layout.space()))
    return Invalid("space is ", layout.space(), ", but must be BOUNDED, UNBOUNDED or FORWARD_FACING");
  INR_RETURN_IF_ERROR(CheckNumbers("lower", layout.lower(), 3));
  INR_RETURN_IF_ERROR(CheckNumbers("upper", layout.upper(), 3));
  INR_RETURN_IF_ERROR(CheckNumbers("up", layout.up(), 3));
  INR_RETURN_IF_ERROR(CheckNumbers("focus", layout.focus(), 3));
  INR_RETURN_IF_ERROR(CheckNumbers("background", layout.background(), 3));
  const Vec3d sides = VectorAt(layout.upper()) - VectorAt(layout.lower());
  const auto [least, most] = std::minmax({sides.x, sides.y, sides.z});
  if (!(least > 1 / kLargest && least > 1e-6 * most))
    return Invalid("the upper corner must be above the lower one on every axis, by a millionth of the longest side");
  if (std::abs(Length(VectorAt(layout.up())) - 1) > 1e-3) return Invalid("up must be a unit vector");
  if (!(layout.near() >= 0 && layout.near() < kLargest))
    return Invalid("near is ", layout.near(), ", but must be finite and not negative");
  if (!std::ranges::all_of(layout.background(), [](double x) { return x >= 0 && x <= 1; }))
    return Invalid("background must be from 0 to 1");
  return layout.space() == v1::SceneLayout::FORWARD_FACING ? CheckFrustum(layout.world_to_frustum()) : absl::OkStatus();
}

}  // namespace inr
