// What the cameras' arrangement and a scene's points or depth ranges say about it, without any picture.
#pragma once

#include <optional>
#include <vector>

#include "server/base/signal.h"
#include "server/scenes/training_views.h"

namespace inr {

struct Rig {
  kernels::Vec3d centre;   // Of the cameras.
  double spread;           // The furthest of them from it.
  kernels::Vec3d forward;  // The mean of their axes, which is short if they differ.
  kernels::Vec3d up;
  // The point nearest all axes, if most views have it in their picture.
  std::optional<kernels::Vec3d> target;
  // Whether they would if they were turned round.
  bool faces_away = false;

  // Known from points or depth ranges.
  struct Content {
    double nearest;         // Distance from any camera, but for outliers.
    kernels::Vec3d middle;  // Of what the views look at.
  };
  std::optional<Content> content;
  // A sample of those that some view sees.
  std::vector<kernels::Vec3d> points;
};

// `views` must not be empty.
Rig MeasureRig(const Signal& scene, const std::vector<TrainingView>& views);

// The value that `share` of `values` lie below. There must be some.
double Quantile(std::vector<double> values, double share);

}  // namespace inr
