#include "server/devices/ray_check.h"

#include <array>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "ATen/ops/empty.h"
#include "ATen/ops/linspace.h"

#include "server/scenes/camera.h"
#include "server/serving/field_model.h"
#include "server/serving/radiance_model.h"
#include "server/serving/scene_model.h"
#include "server/tasks/radiance.h"
#include "server/training/plan.h"
#include "server/training/scene_plan.h"

namespace inr {
namespace {

constexpr int kSide = 8;
// The occupancy grid is updated before it.
constexpr int64_t kStep = 256;

// One picture of a ramp.
Signal TinyScene(v1::SceneLayout::Space space) {
  Signal signal = {UsualScene()};
  v1::Scene& scene = *signal.domain.mutable_scene();
  scene.mutable_layout()->set_space(space);
  v1::Camera& camera = *scene.mutable_views(0)->mutable_camera();
  camera = Resized(camera, kSide, kSide);
  camera.add_radial(0.1);
  const Array& pixels = signal.arrays[std::string(Signal::kPixels)] =
      Array(v1::ELEMENT_TYPE_UINT8, {int64_t{kSide} * kSide, 4});
  for (int i = 0; i < pixels.size(); ++i) pixels.values<uint8_t>()[i] = i % 4 == 3 ? 255 : i / 2;
  return signal;
}

void TryField(const std::string& architecture, v1::SceneLayout::Space space,
              const std::map<std::string, std::string>& settings, const Backend& backend,
              std::vector<at::Tensor>& results) {
  const Signal signal = TinyScene(space);
  v1::FitOptions requested;
  requested.set_architecture(architecture);
  requested.set_batch_size(70);
  // Without a least weight, rounding decides nothing.
  requested.mutable_settings()->insert({{"width", "16"},
                                        {"hidden_layers", "1"},
                                        {"colour_width", "16"},
                                        {"colour_layers", "1"},
                                        {"samples", "12"},
                                        {"coarse_samples", "8"},
                                        {"step_samples", "1024"},
                                        {"occupancy_resolution", "8"},
                                        {"least_weight", "0"},
                                        {"distortion", "0.1"},
                                        {"arithmetic", "auto"}});
  requested.mutable_settings()->insert(settings.begin(), settings.end());
  v1::Model description;
  const v1::FitOptions& options = *description.mutable_options() = PlanFit(requested, signal.domain).value();
  const v1::Domain& domain = *description.mutable_domain() = signal.domain;

  auto parameters = std::make_unique<Parameters>();
  std::unique_ptr<Field> field = MakeFieldOn(domain, options, *parameters);
  for (Parameter& parameter : *parameters) {
    if (parameter.group == Parameter::Group::kGrid) parameter.initialize = Uniform(0.5);
  }
  parameters->Initialize(0, backend.memory());
  const std::unique_ptr<SignalTask> task = MakeRadianceTask(signal, backend, {options, &domain});
  task->Start(*field, /*continued=*/false);
  Uploaded<int64_t> index(1, backend.memory());
  index.host()[0] = kStep;
  index.Upload();
  const Step step = {index, 1, options.batch_size(), backend};
  task->BeforeStep(step, 0.5);
  results.push_back(task->Backpropagate(*field, step));
  for (const Parameter& parameter : *parameters) {
    if (parameter.name.ends_with("layer.1.weight")) results.push_back(GradientOf(parameter.value));
  }
  if (const NamedTensors state = task->state(); state.contains("records")) results.push_back(state.at("records"));

  const std::shared_ptr<const Model> model =
      MakeRadianceModel(description, std::move(parameters), std::move(field), backend);
  const auto result = [&](int64_t count) { return Elements(results.emplace_back(at::empty({count}))); };
  const at::Tensor given = at::linspace(-1, 0.9, 60).sin();
  constexpr int kPixels = kSide * kSide;
  absl::Status status = model->scene()->RenderView(domain.scene().views(0).camera(), 0, kSide, std::nullopt,
                                                   {result(3 * kPixels), result(kPixels)});
  status.Update(model->scene()->QueryPoints(Elements(given), 6, result(10 * SceneModel::kValuesPerPoint)));
  status.Update(model->scene()->TraceRays(Elements(given), result(10 * SceneModel::kValuesPerRay)));
  TORCH_CHECK(status.ok(), status.message());
  // The normals of a random field are too touchy to compare.
  results.back() = results.back().view({-1, SceneModel::kValuesPerRay}).slice(1, 0, 5);
}

}  // namespace

std::vector<at::Tensor> TryRayOperations(const Backend& backend) {
  const std::map<std::string, std::string> grid = {{"levels", "2"}, {"finest_resolution", "32"}, {"table_size", "512"}};
  std::vector<at::Tensor> results;
  TryField("hash-grid", v1::SceneLayout::BOUNDED, grid, backend, results);
  TryField("zip-nerf", v1::SceneLayout::UNBOUNDED, grid, backend, results);
  TryField("mip-nerf", v1::SceneLayout::BOUNDED, {{"octaves", "3"}, {"colour", "joint"}, {"sampler", "hierarchical"}},
           backend, results);
  return results;
}

}  // namespace inr
