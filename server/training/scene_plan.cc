#include "server/training/scene_plan.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "absl/log/absl_check.h"
#include "google/protobuf/text_format.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

constexpr int kViewsPerHeldOut = 8;
// Of a step's samples, times the features that each carries.
constexpr int64_t kStepFloats = int64_t{1} << 29;

}  // namespace

absl::Status PlanViews(const v1::Domain& domain, v1::FitOptions& options) {
  if (options.score_gradients()) return Invalid("score_gradients is only for pictures");
  const auto& bounds = options.bounds();
  for (int axis = 0; axis < 3 && !bounds.empty(); ++axis) {
    if (bounds.size() != 6 || !(bounds[axis] < bounds[axis + 3] && std::max(-bounds[axis], bounds[axis + 3]) < 1e15))
      return Invalid("bounds must be six numbers under 1e15: a lower corner, and then an upper one");
  }
  const v1::RadianceOptions& radiance = options.radiance();
  if ((radiance.has_space() ? radiance.space() : domain.scene().layout().space()) == v1::SceneLayout::FORWARD_FACING &&
      (!bounds.empty() || (radiance.has_bounds_scale() && radiance.bounds_scale() != 1))) {
    return Invalid(
        "a forward-facing scene fills its frustum, so bounds and bounds_scale need space=bounded or space=unbounded");
  }
  const int views = domain.scene().views_size();
  const auto trained = std::ssize(ViewsOf(domain.scene(), /*held_out=*/false));
  if (trained == 0) return Invalid("the scene has no views to train on");
  if (!options.has_hold_out())
    options.set_hold_out(trained == views && views >= kViewsPerHeldOut ? 1.0 / kViewsPerHeldOut : 0);
  return CheckSceneBytes(domain, std::max(options.radiance().downscale(), 1));
}

absl::Status CheckSceneStep(const v1::FitOptions& options, int64_t network_parameters) {
  const v1::RadianceOptions& radiance = options.radiance();
  const bool marches = radiance.sampler() == v1::RadianceOptions::OCCUPANCY;
  const int64_t each = marches ? 1 : radiance.samples() + radiance.coarse_samples();
  const int64_t asked = marches ? radiance.step_samples() : options.batch_size();
  const int64_t features =
      radiance.geometry_features() + (radiance.footprint() == v1::RadianceOptions::CONE ? 128 : 32);
  const int64_t most =
      std::min(4 * limits::kStepProducts / std::max<int64_t>(network_parameters, 1), kStepFloats / features) / each;
  if (asked > most)
    return Invalid(marches ? "step_samples" : "batch_size", " is ", asked, ", but these options allow at most ", most);
  if (options.batch_size() > limits::kBatchSize / 8)
    return Invalid("batch_size is ", options.batch_size(), ", but a scene allows at most ", limits::kBatchSize / 8);
  return absl::OkStatus();
}

absl::Status CheckContinuedScene(const v1::FitOptions& options, const v1::Domain& domain, const v1::Model& start) {
  const v1::RadianceOptions &now = options.radiance(), &earlier = start.options().radiance();
  if (now.space() != earlier.space() || now.bounds_scale() != earlier.bounds_scale())
    return Invalid("from_model: a fit that continues a model keeps its space and its bounds");
  const auto pose = [](const v1::Scene::View& view) {
    return std::vector(view.camera().camera_to_world().begin(), view.camera().camera_to_world().end());
  };
  std::set<std::vector<double>> seen;
  for (const v1::Scene::View& view : start.domain().scene().views()) {
    if (!view.held_out()) seen.insert(pose(view));
  }
  v1::Scene scene = domain.scene();
  HoldOutViews(options.hold_out(), scene);
  for (const v1::Scene::View& view : scene.views()) {
    if (view.held_out() && seen.contains(pose(view))) {
      return Invalid("hold_out: from_model has trained on ", Quoted(view.camera().name()),
                     ", which this fit would hold out. Its own hold_out was ", start.options().hold_out());
    }
  }
  return absl::OkStatus();
}

v1::Domain UsualScene() {
  v1::Domain domain;
  ABSL_CHECK(
      google::protobuf::TextFormat::ParseFromString(R"pb(
                                                      channels: 3
                                                      has_alpha: true
                                                      element_type: ELEMENT_TYPE_UINT8
                                                      scene {
                                                        views {
                                                          camera {
                                                            camera_to_world: [ 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 4 ]
                                                            width: 400
                                                            height: 400
                                                            fx: 550
                                                            fy: 550
                                                            cx: 200
                                                            cy: 200
                                                          }
                                                        }
                                                        layout {
                                                          space: BOUNDED
                                                          lower: [ -1.2, -1.2, -1.2 ]
                                                          upper: [ 1.2, 1.2, 1.2 ]
                                                          up: [ 0, 1, 0 ]
                                                          focus: [ 0, 0, 0 ]
                                                          background: [ 1, 1, 1 ]
                                                        }
                                                      })pb",
                                                    &domain));
  return domain;
}

}  // namespace inr
