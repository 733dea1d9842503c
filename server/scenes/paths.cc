#include "server/scenes/paths.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

#include "server/base/status.h"
#include "server/kernels/rays/vector.h"
#include "server/scenes/camera.h"
#include "server/scenes/rig.h"
#include "server/scenes/space.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using kernels::Vec3d;
using Numbers = google::protobuf::RepeatedField<double>;

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kDegree = kTurn / 360;

struct Pose {
  std::array<Vec3d, 3> axes;  // Right, up and back.
  Vec3d position;
};

Pose PoseOf(const v1::Camera& camera) {
  const Numbers& m = camera.camera_to_world();
  const auto column = [&](int i) { return Vec3d{m[i], m[4 + i], m[8 + i]}; };
  return {{column(0), column(1), column(2)}, column(3)};
}

v1::Camera Posed(v1::Camera camera, const Pose& pose) {
  camera.clear_name();
  camera.clear_camera_to_world();
  for (int row = 0; row < 3; ++row) {
    for (const Vec3d& axis : pose.axes) camera.add_camera_to_world(axis[row]);
    camera.add_camera_to_world(pose.position[row]);
  }
  return camera;
}

// The shortest rotation from one pose to another.
class Turn {
 public:
  Turn(const Pose& from, const Pose& to) {
    Vec3d sine{};
    double cosine = -0.5;
    for (int i = 0; i < 3; ++i) {
      sine = sine + Cross(from.axes[i], to.axes[i]) * 0.5;
      cosine += Dot(from.axes[i], to.axes[i]) / 2;
    }
    angle_ = std::atan2(Length(sine), cosine);
    if (cosine < 0 && Length(sine) < 1e-7) {
      // In half a turn, a vector plus its image lies along the axis.
      for (int i = 0; i < 3; ++i) {
        if (const Vec3d sum = from.axes[i] + to.axes[i]; Length(sum) > Length(sine)) sine = sum;
      }
    }
    axis_ = Normalized(sine);
  }

  double angle() const { return angle_; }

  // Rodrigues' formula.
  Vec3d Apply(Vec3d vector, double share) const {
    const double cosine = std::cos(share * angle_);
    return vector * cosine + Cross(axis_, vector) * std::sin(share * angle_) +
           axis_ * (Dot(axis_, vector) * (1 - cosine));
  }

 private:
  Vec3d axis_{};
  double angle_ = 0;
};

// Through two or more poses, as a function of a time from 0 to 1.
class Spline {
 public:
  explicit Spline(std::vector<Pose> keys) : keys_(std::move(keys)) {
    const size_t legs = keys_.size() - 1;
    double distance = 0;
    double angle = 0;
    for (size_t leg = 0; leg < legs; ++leg) {
      distance += Length(Chord(leg));
      angle += turns_.emplace_back(keys_[leg], keys_[leg + 1]).angle();
    }
    // Time goes by distance, but a leg that only turns or zooms has some too.
    for (size_t leg = 0; leg < legs; ++leg) {
      times_.push_back(times_.back() + std::max({distance > 0 ? Length(Chord(leg)) / distance : 0,
                                                 0.25 * turns_[leg].angle() / std::max(angle, 1.0), 0.01 / legs}));
    }
  }

  struct Place {
    size_t leg;
    double share;
  };

  Place Find(double time) const {
    time *= times_.back();
    const size_t leg = std::upper_bound(times_.begin() + 1, times_.end() - 1, time) - times_.begin() - 1;
    return {leg, (time - times_[leg]) / Duration(leg)};
  }

  Pose At(Place place) const {
    const auto [leg, s] = place;
    Pose pose = keys_[leg];
    for (Vec3d& axis : pose.axes) axis = turns_[leg].Apply(axis, s);
    // Hermite's cubic.
    pose.position = pose.position + Chord(leg) * (s * s * (3 - 2 * s)) +
                    (Tangent(leg) * (1 - s) - Tangent(leg + 1) * s) * (s * (1 - s) * Duration(leg));
    return pose;
  }

 private:
  Vec3d Chord(size_t leg) const { return keys_[leg + 1].position - keys_[leg].position; }
  double Duration(size_t leg) const { return times_[leg + 1] - times_[leg]; }
  Vec3d Velocity(size_t leg) const { return Chord(leg) * (1 / Duration(leg)); }

  // Of the parabola through a key and its neighbours, but slow enough not to overshoot the slower leg.
  Vec3d Tangent(size_t key) const {
    const size_t before = std::max<size_t>(key, 1) - 1;
    const size_t after = std::min(key, turns_.size() - 1);
    const Vec3d tangent = (Velocity(before) * Duration(after) + Velocity(after) * Duration(before)) *
                          (1 / (Duration(before) + Duration(after)));
    return Normalized(tangent) * std::min({Length(tangent), 2 * Length(Velocity(before)), 2 * Length(Velocity(after))});
  }

  std::vector<Pose> keys_;
  std::vector<Turn> turns_;
  std::vector<double> times_ = {0};
};

void Blend(const Numbers& other, double share, Numbers& numbers) {
  numbers.Resize(std::max(numbers.size(), other.size()), 0);
  for (int i = 0; i < numbers.size(); ++i) numbers[i] = std::lerp(numbers[i], i < other.size() ? other[i] : 0, share);
}

v1::Camera BlendedLens(v1::Camera camera, const v1::Camera& other, double share) {
  camera.set_fx(std::lerp(camera.fx(), other.fx(), share));
  camera.set_fy(std::lerp(camera.fy(), other.fy(), share));
  camera.set_cx(std::lerp(camera.cx(), other.cx(), share));
  camera.set_cy(std::lerp(camera.cy(), other.cy(), share));
  Blend(other.radial(), share, *camera.mutable_radial());
  Blend(other.tangential(), share, *camera.mutable_tangential());
  return camera;
}

template <typename Item, typename Measure>
double Quantile(const std::vector<Item>& items, double share, const Measure& measure) {
  std::vector<double> values(items.size());
  std::ranges::transform(items, values.begin(), [&](const Item& item) { return std::invoke(measure, item); });
  return inr::Quantile(std::move(values), share);
}

std::vector<v1::Camera> TrainingCameras(const v1::Scene& scene) {
  std::vector<v1::Camera> cameras;
  for (const int view : ViewsOf(scene, /*held_out=*/false)) cameras.push_back(scene.views(view).camera());
  return cameras;
}

// A place as seen from the focus.
struct Bearing {
  double azimuth;
  double elevation;
  double distance;
};

// Spherical coordinates about the focus, with the azimuth 0 where most of the cameras are.
class Globe {
 public:
  Globe(const std::vector<Pose>& poses, Vec3d focus, Vec3d up) : focus_(focus), pole_(up) {
    Vec3d outward{};
    Vec3d tops = poses.front().axes[1] * 1e-3;
    for (const Pose& pose : poses) {
      outward = outward + Normalized(pose.position - focus);
      tops = tops + pose.axes[1];
    }
    // Seen from straight above, upright is what the pictures themselves say.
    const auto steepness = [&](const Pose& pose) { return std::abs(Dot(Normalized(pose.position - focus), up)); };
    if (Quantile(poses, 0.5, steepness) > std::sin(kSteepest)) pole_ = Across(up, tops);
    front_ = Across(pole_, outward);
  }

  Bearing Of(Vec3d position) const {
    const Vec3d offset = position - focus_;
    const double x = Dot(offset, front_);
    const double y = Dot(offset, Cross(pole_, front_));
    return {std::atan2(y, x), std::atan2(Dot(offset, pole_), std::hypot(x, y)), Length(offset)};
  }

  // Upright, and looking at the focus.
  Pose At(Bearing bearing) const {
    const Vec3d level = front_ * std::cos(bearing.azimuth) + Cross(pole_, front_) * std::sin(bearing.azimuth);
    const Vec3d back = level * std::cos(bearing.elevation) + pole_ * std::sin(bearing.elevation);
    const Vec3d right = Cross(pole_, level);
    return {{right, Cross(back, right), back}, focus_ + back * bearing.distance};
  }

 private:
  static constexpr double kSteepest = 75 * kDegree;

  // A unit vector across `axis`, towards `wanted` if that has a side.
  static Vec3d Across(Vec3d axis, Vec3d wanted) {
    if (Length(Cross(axis, wanted)) < 1e-6) wanted = std::abs(axis.x) < 0.5 ? Vec3d{1, 0, 0} : Vec3d{0, 1, 0};
    return Normalized(Cross(Cross(axis, wanted), axis));
  }

  Vec3d focus_;
  Vec3d pole_;
  Vec3d front_{};
};

// Turns the azimuths so that the widest gap between them is at the two ends, and returns that gap.
double Unwrap(std::vector<Bearing>& bearings) {
  std::ranges::sort(bearings, {}, &Bearing::azimuth);
  double widest = bearings.front().azimuth + kTurn - bearings.back().azimuth;
  size_t first = 0;
  for (size_t i = 1; i < bearings.size(); ++i) {
    if (const double gap = bearings[i].azimuth - bearings[i - 1].azimuth; gap > widest) {
      widest = gap;
      first = i;
    }
  }
  for (size_t i = 0; i < first; ++i) bearings[i].azimuth += kTurn;
  return widest;
}

// A loop as a function of an angle.
using Loop = std::function<Bearing(double)>;

Loop Circle(const std::vector<Bearing>& bearings, double start) {
  const double elevation = Quantile(bearings, 0.5, &Bearing::elevation);
  const double distance = Quantile(bearings, 0.5, &Bearing::distance);
  return [=](double angle) { return Bearing{start + angle, elevation, distance}; };
}

// An ellipse in azimuth and elevation, bent to follow the cameras' local mean.
Loop LoopWithin(const std::vector<Bearing>& bearings) {
  const double left = Quantile(bearings, 0.1, &Bearing::azimuth);
  const double right = -Quantile(bearings, 0.1, [](const Bearing& bearing) { return -bearing.azimuth; });
  const auto mean_at = [bearings, reach = std::max(0.2 * (right - left), 1e-6)](double azimuth) {
    Bearing sum{azimuth, 0, 0};
    double total = 0;
    for (const Bearing& bearing : bearings) {
      const double weight = std::exp(-std::min(0.5 * std::pow((bearing.azimuth - azimuth) / reach, 2), 50.0));
      sum.elevation += weight * bearing.elevation;
      sum.distance += weight * bearing.distance;
      total += weight;
    }
    return Bearing{azimuth, sum.elevation / total, sum.distance / total};
  };
  const double rise = Quantile(bearings, 0.5, [&](const Bearing& bearing) {
    return std::abs(bearing.elevation - mean_at(bearing.azimuth).elevation);
  });
  return [=](double angle) {
    Bearing bearing = mean_at(std::lerp(left, right, (1 + std::sin(angle)) / 2));
    bearing.elevation += rise * std::cos(angle);
    return bearing;
  };
}

// As a function of a time from 0 to 1.
std::function<Pose(double)> OrbitAmong(std::vector<Pose> poses, const v1::SceneLayout& layout) {
  // Eight cameras in a ring with one held out still surround it.
  constexpr double kWidestGap = 100 * kDegree;
  const Vec3d focus = VectorAt(layout.focus());
  const auto facing = [&](const Pose& pose) { return Dot(pose.axes[2], Normalized(pose.position - focus)); };
  if (Quantile(poses, 0.5, facing) < std::cos(45 * kDegree)) {
    poses.push_back(poses.front());
    return [spline = Spline(std::move(poses))](double time) { return spline.At(spline.Find(time)); };
  }
  const Globe globe(poses, focus, Normalized(Vec3d{layout.up(0), layout.up(1), layout.up(2)}));
  std::vector<Bearing> bearings(poses.size());
  std::ranges::transform(poses, bearings.begin(), [&](const Pose& pose) { return globe.Of(pose.position); });
  const double start = bearings.front().azimuth;
  const Loop loop = Unwrap(bearings) < kWidestGap ? Circle(bearings, start) : LoopWithin(bearings);
  return [globe, loop](double time) { return globe.At(loop(kTurn * time)); };
}

}  // namespace

absl::StatusOr<std::vector<v1::Camera>> PathThrough(std::span<const v1::Camera> keys, int frames) {
  if (keys.empty()) return Invalid("a path needs at least one camera");
  std::vector<v1::Camera> lenses;
  std::vector<Pose> poses;
  for (size_t i = 0; i < std::max<size_t>(keys.size(), 2); ++i) {
    const v1::Camera& key = keys[i % keys.size()];
    if (key.lens() != keys[0].lens()) return Invalid("a path cannot mix fisheye and perspective cameras");
    lenses.push_back(Resized(key, keys[0].width(), keys[0].height()));
    poses.push_back(PoseOf(key));
  }
  const Spline spline(std::move(poses));
  std::vector<v1::Camera> cameras;
  for (int frame = 0; frame < frames; ++frame) {
    const Spline::Place place = spline.Find(frame / std::max(frames - 1.0, 1.0));
    cameras.push_back(Posed(BlendedLens(lenses[place.leg], lenses[place.leg + 1], place.share), spline.At(place)));
  }
  return cameras;
}

v1::Camera TypicalCamera(const v1::Scene& scene) {
  std::vector<v1::Camera> cameras = TrainingCameras(scene);
  const auto size_of = [](const v1::Camera& c) { return std::pair(int64_t{c.width()} * c.height(), c.width()); };
  std::ranges::stable_sort(cameras, {}, size_of);
  v1::Camera typical = cameras[cameras.size() / 2];
  std::erase_if(cameras,
                [&](const v1::Camera& c) { return size_of(c) != size_of(typical) || c.lens() != typical.lens(); });
  typical.set_fx(Quantile(cameras, 0.5, &v1::Camera::fx));
  typical.set_fy(Quantile(cameras, 0.5, &v1::Camera::fy));
  typical.set_cx(typical.width() / 2.0);
  typical.set_cy(typical.height() / 2.0);
  typical.clear_radial();
  typical.clear_tangential();
  return typical;
}

std::vector<v1::Camera> Orbit(const v1::Scene& scene, int frames) {
  std::vector<Pose> poses;
  for (const v1::Camera& camera : TrainingCameras(scene)) poses.push_back(PoseOf(camera));
  const std::function<Pose(double)> orbit = OrbitAmong(std::move(poses), scene.layout());
  const v1::Camera lens = TypicalCamera(scene);
  std::vector<v1::Camera> cameras(frames);
  for (int frame = 0; frame < frames; ++frame) cameras[frame] = Posed(lens, orbit(1.0 * frame / frames));
  return cameras;
}

}  // namespace inr
