#include "server/render/radiance_field.h"

#include <algorithm>
#include <cmath>

#include "ATen/core/grad_mode.h"

#include "server/base/checked_size.h"
#include "server/scenes/camera.h"
#include "server/scenes/space.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using kernels::Vec3;
using Radiance = v1::RadianceOptions;

// A small hash grid that doubles from about 16 to a `share` of the scene's own resolution.
v1::FitOptions ProposalOptions(const v1::FitOptions& options, double share, int least_resolution) {
  const v1::GridOptions& own = options.encoding().grid();
  v1::FitOptions proposal;
  v1::GridOptions& grid = *proposal.mutable_encoding()->mutable_grid();
  grid.set_finest_resolution(std::max<int>(own.finest_resolution() * share, least_resolution));
  grid.set_levels(static_cast<int>(std::log2(grid.finest_resolution() / 8.0)));
  grid.set_growth(2);
  grid.set_features(1);
  grid.set_finest_features(1);
  grid.set_table_size(own.table_size() > 0 ? own.table_size() : 1 << 17);
  grid.set_interpolation(v1::GridOptions::LINEAR);
  v1::NetworkOptions& network = *proposal.mutable_network();
  network.set_hidden_layers(1);
  network.set_width(std::min(options.network().width(), 64));
  network.set_output(v1::NetworkOptions::CENTRED);
  network.mutable_mlp()->set_activation(v1::MlpOptions::RELU);
  network.mutable_mlp()->set_initialization(v1::MlpOptions::HE);
  return proposal;
}

}  // namespace

RadianceField::RadianceField(const v1::FitOptions& options, const v1::Domain& domain, Parameters& parameters)
    : options_(options.radiance()),
      space_(SpaceOf(domain.scene().layout())),
      parameters_(parameters),
      bricks_(CeilDiv(options_.occupancy_resolution(), kernels::Occupancy::kSide)) {
  space_.closed = space_.kind != kernels::Space::Kind::kBounded && !domain.has_alpha();
  const kernels::Camera camera = KernelCamera(domain.scene().views(TypicalView(domain.scene())).camera());
  usual_view_ = camera.to_world * Vec3{0, 0, 1};
  ray_radius_ = kernels::RayThrough(space_, camera, camera.width / 2, camera.height / 2, 1, 0).radius;
  point_radius_ = static_cast<float>(0.5 * PixelLength(domain.scene()) / space_.unit);
  subject_distance_ = 2 * point_radius_ * std::sqrt(camera.fx * camera.fy);
  finest_length_ = 1.0F / static_cast<float>(options.encoding().has_grid()
                                                 ? std::min(options.encoding().grid().finest_resolution(), 1024)
                                                 : 512);

  FieldShape shape = {.observed_size = {camera.width, camera.height}};
  for (int axis = 0; axis < 3; ++axis)
    shape.size.push_back(std::max<int64_t>(1, std::llround(256 * space_.sides[axis])));
  if (options_.sampler() == Radiance::HIERARCHICAL)
    stages_.emplace_back(options, space_, shape, /*coloured=*/true, "coarse.", parameters);
  if (options_.sampler() == Radiance::PROPOSAL) {
    stages_.emplace_back(ProposalOptions(options, 1.0 / 16, 64), space_, shape, /*coloured=*/false, "proposal.0.",
                         parameters);
    stages_.emplace_back(ProposalOptions(options, 1.0 / 4, 128), space_, shape, /*coloured=*/false, "proposal.1.",
                         parameters);
  }
  stages_.emplace_back(options, space_, shape, /*coloured=*/true, "", parameters);
  for (const Stage& stage : stages_) std::ranges::copy(stage.networks(), std::back_inserter(networks_));

  if (options_.sampler() != Radiance::OCCUPANCY) return;
  cells_ = &parameters.Declare({.name = "occupancy",
                                .shape = {bricks_, bricks_, bricks_, 2},
                                .group = Parameter::Group::kBits,
                                .trained = false});
  clearance_ = &parameters.KeepConstant(at::empty({bricks_, bricks_, bricks_}, at::kByte));
}

kernels::DensityRule RadianceField::density() const {
  using enum kernels::DensityRule::Kind;
  return {options_.density() == Radiance::RELU       ? kRelu
          : options_.density() == Radiance::SOFTPLUS ? kSoftplus
                                                     : kExponential,
          static_cast<float>(options_.density_scale())};
}

kernels::Occupancy RadianceField::occupancy() const {
  if (cells_ == nullptr) return {};
  return {bricks_, DataOf<uint64_t>(cells_->value), DataOf<uint8_t>(*clearance_)};
}

void RadianceField::MeasureClearance(const Backend& backend) const {
  if (cells_ == nullptr) return;
  const Buffer<uint8_t> between(clearance_->numel(), backend);
  auto* const result = DataOf<uint8_t>(*clearance_);
  const auto pass = [&](int32_t stride, const uint8_t* from, uint8_t* to) {
    Launch(kernels::MeasureClearance{bricks_, stride, occupancy().cells, from, to}, between.size(), backend);
  };
  pass(1, nullptr, result);
  pass(bricks_, result, between.get());
  pass(bricks_ * bricks_, between.get(), result);
}

Points RadianceField::PointsAt(const at::Tensor& positions, const at::Tensor& views, const Backend& backend) const {
  if (!views.defined() && !stages_.back().reads_rays()) return {positions};
  const Points points = {positions, {positions.size(0), backend}, {positions.size(0), backend}};
  Launch(kernels::SurroundPoints{space_, DataOf<Vec3>(positions), DataOf<Vec3>(views), usual_view_, point_radius_,
                                 points.rays.get(), points.samples.get()},
         points.size(), backend);
  return points;
}

NamedTensors RadianceField::Evaluate(const FieldInput& input, const Backend& backend) const {
  const at::NoGradGuard no_gradients;
  const StagePass pass(stages_.back(), backend);
  const Points points = PointsAt(input.position.contiguous(), input.direction, backend);
  NamedTensors outputs = {{kGeometry, pass.Geometry(points)}};
  if (input.direction.defined()) outputs[kColours] = pass.Colours(points, outputs[kGeometry]);
  return outputs;
}

void RadianceField::Start(const FieldStart& start, const Backend& backend) {
  for (Field* network : networks_) network->Start(start, backend);
}

bool RadianceField::BeforeStep(double progress, const Backend& backend) {
  bool changed = false;
  for (Field* network : networks_) changed |= network->BeforeStep(progress, backend);
  return changed;
}

at::Tensor RadianceField::Penalty() const {
  at::Tensor sum;
  for (const Field* network : networks_) {
    if (const at::Tensor own = network->Penalty(); own.defined()) sum = sum.defined() ? sum.add(own) : own;
  }
  return sum;
}

void RadianceField::AfterStep(double progress) {
  for (Field* network : networks_) network->AfterStep(progress);
}

void RadianceField::BeforeStore() {
  for (Field* network : networks_) network->BeforeStore();
}

void RadianceField::DecayGrids() const {
  for (const Parameter& parameter : parameters_) {
    if (options_.grid_decay() > 0 && parameter.group == Parameter::Group::kGrid)
      GradientOf(parameter.value).add_(parameter.value.detach(), options_.grid_decay() / parameter.value.numel());
  }
}

}  // namespace inr
