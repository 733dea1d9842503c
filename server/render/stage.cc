#include "server/render/stage.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "ATen/TensorOperators.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/eye.h"
#include "ATen/ops/tensor.h"

namespace inr {
namespace {

using kernels::kHexagon;
using kernels::Vec3;
using Radiance = v1::RadianceOptions;

// Features that are made outside the network.
class GivenFeatures final : public Encoding {
 public:
  GivenFeatures(int outputs, std::vector<int> roles) : Encoding(outputs), roles_(std::move(roles)) {
    if (!roles_.empty()) roles_.resize(outputs, outputs + 1024);
  }
  std::vector<int> feature_roles() const override { return roles_; }

 private:
  std::vector<int> roles_;
};

std::unique_ptr<Field> NetworkOn(int inputs, std::vector<int> roles, v1::NetworkOptions options,
                                 const FieldShape& shape, Parameters& parameters) {
  if (options.has_banf()) throw std::invalid_argument("banf needs footprint=point and colour=rectified");
  options.set_coordinates(v1::NetworkOptions::POSITIVE);
  return MakeNetwork(options, shape, std::make_unique<GivenFeatures>(inputs, std::move(roles)), parameters);
}

v1::NetworkOptions ColourNetwork(const v1::FitOptions& options) {
  v1::NetworkOptions network = options.network();
  if (options.radiance().colour() == Radiance::RECTIFIED) {
    const bool he = !network.has_mlp() || network.mlp().initialization() == v1::MlpOptions::HE;
    network.mutable_mlp()->set_activation(v1::MlpOptions::RELU);
    network.mutable_mlp()->set_initialization(he ? v1::MlpOptions::HE : v1::MlpOptions::FAN_IN);
  }
  if (network.has_mlp()) network.mutable_mlp()->set_skip_layer(0);
  network.set_hidden_layers(options.radiance().colour_layers());
  network.set_width(options.radiance().colour_width());
  return network;
}

Chain ChainOf(const Field& network, const Backend& backend) {
  if (std::optional<Chain> chain = network.AsChain(std::nullopt, backend)) return *std::move(chain);
  throw std::invalid_argument("a radiance field's networks must each be one Chain");
}

}  // namespace

Stage::Stage(const v1::FitOptions& options, const kernels::Space& space, FieldShape shape, bool coloured,
             const std::string& prefix, Parameters& parameters)
    : space_(space),
      joint_(coloured && options.radiance().colour() == Radiance::JOINT),
      cone_(coloured && options.radiance().footprint() == Radiance::CONE),
      features_(joint_     ? 4
                : coloured ? options.radiance().geometry_features()
                           : 1),
      directions_{.harmonics = options.radiance().direction() == Radiance::HARMONICS,
                  .bands = options.radiance().direction_bands()} {
  if (options.network().output() != v1::NetworkOptions::CENTRED)
    throw std::invalid_argument("a radiance field needs output=centred");
  if (cone_ && options.encoding().kind_case() == v1::EncodingOptions::KIND_NOT_SET)
    throw std::invalid_argument("footprint=cone needs an encoding to integrate");
  parameters.set_prefix(prefix);
  shape.outputs = features_;
  if (reads_rays()) {
    encoding_ = MakeEncoding(options.encoding(), shape, parameters);
    spans_ = &parameters.KeepConstant(at::tensor({space.sides.x, space.sides.y, space.sides.z}) * 2);
    inputs_ =
        encoding_->outputs() + (cone_ ? options.encoding().grid().levels() : 0) + (joint_ ? directions_.features() : 0);
    geometry_ = NetworkOn(inputs_, encoding_->feature_roles(), options.network(), shape, parameters);
  } else {
    geometry_ = MakeField(options, shape, parameters);
  }
  if (joint_) {
    joint_colours_ = &parameters.KeepConstant(at::eye(4).slice(0, 1));
  } else if (coloured) {
    parameters.set_prefix(prefix + "colour.");
    shape.outputs = 3;
    colour_ = NetworkOn(features_ + directions_.features(), {}, ColourNetwork(options), shape, parameters);
  }
  parameters.set_prefix("");
}

int64_t Stage::floats_per_sample() const {
  return std::max(features_ + directions_.features(), inputs_ * (cone_ ? kHexagon : 1));
}

std::vector<Field*> Stage::networks() const {
  if (colour_ == nullptr) return {geometry_.get()};
  return {geometry_.get(), colour_.get()};
}

StagePass::StagePass(const Stage& stage, const Backend& backend)
    : stage_(stage), backend_(backend), geometry_(ChainOf(*stage.geometry_, backend), stage.inputs_, backend) {
  if (stage.coloured()) {
    colour_ = std::make_unique<PreparedChain>(
        stage.joint_ ? Chain{.layers = {{*stage.joint_colours_}}} : ChainOf(*stage.colour_, backend),
        stage.features() + stage.direction_features(), backend);
  }
  if (const std::optional<GridTables> tables = stage.encoding_ == nullptr ? std::nullopt : stage.encoding_->tables()) {
    grid_ = std::make_unique<PreparedChain>(Chain{tables}, 3, backend);
    layout_ = tables->layout;
  }
}

bool StagePass::fused() const {
  return geometry_.fused() && (!colour_ || colour_->fused()) && (!grid_ || grid_->fused());
}

at::Tensor StagePass::Directions(const Buffer<kernels::Ray>& rays) const {
  const at::Tensor encoded = Floats({rays.size(), stage_.direction_features()}, backend_);
  kernels::EncodeDirections encode = stage_.directions_;
  encode.rays = rays.get();
  encode.encoded = DataOf(encoded);
  if (encoded.numel() > 0) Launch(encode, rays.size(), backend_);
  return encoded;
}

StagePass::Hexagons StagePass::PlaceHexagons(const Points& points) const {
  const Hexagons hexagons = {Floats({kHexagon, points.size(), 3}, backend_),
                             Floats({kHexagon, points.size()}, backend_)};
  Launch(kernels::PlaceHexagons{stage_.space_, points.rays.get(), points.samples.get(), points.live,
                                static_cast<int32_t>(points.size()), DataOf<Vec3>(hexagons.positions),
                                DataOf(hexagons.deviations)},
         points.size(), backend_);
  return hexagons;
}

void StagePass::Average(const Points& points, const Hexagons& hexagons, const at::Tensor& of_points,
                        const at::Tensor& of_samples, bool backwards) const {
  kernels::AverageHexagons average = {.backwards = backwards,
                                      .live = points.live,
                                      .capacity = static_cast<int32_t>(points.size()),
                                      .features = layout_.outputs(),
                                      .deviations = DataOf(hexagons.deviations),
                                      .of_points = DataOf(of_points),
                                      .of_samples = DataOf(of_samples)};
  for (const kernels::GridLevel& level : layout_.levels) {
    average.level_features[average.levels] = level.features;
    average.resolutions[average.levels++] = static_cast<float>(std::ranges::max(level.resolution));
  }
  Launch(average, points.size(), backend_);
}

at::Tensor StagePass::EncodeGrid(const Points& points) const {
  if (!stage_.cone_) return grid_->Forward(points.positions, points.live);
  const Hexagons hexagons = PlaceHexagons(points);
  const at::Tensor of_points = Floats({kHexagon, points.size(), layout_.outputs()}, backend_);
  for (int j = 0; j < kHexagon; ++j) grid_->ForwardInto(hexagons.positions[j], points.live, of_points[j]);
  const at::Tensor of_samples = Floats({points.size(), layout_.outputs() + std::ssize(layout_.levels)}, backend_);
  Average(points, hexagons, of_points, of_samples, /*backwards=*/false);
  return of_samples;
}

at::Tensor StagePass::EncodeWaves(const Points& points) const {
  at::Tensor means = points.positions, variances;
  if (stage_.cone_) {
    means = Floats({points.size(), 3}, backend_);
    variances = Floats({points.size(), 3}, backend_);
    Launch(kernels::FitGaussians{stage_.space_, points.rays.get(), points.samples.get(), points.live,
                                 DataOf<Vec3>(means), DataOf<Vec3>(variances)},
           points.size(), backend_);
  }
  at::Tensor coordinates = (means - 0.5) * *stage_.spans_;
  const std::optional<Sinusoids> waves = stage_.encoding_->sinusoids();
  if (!waves) return coordinates;
  const at::Tensor features = waves->phases.addmm(coordinates, waves->frequencies.t()).sin_();
  // Denormal numbers would slow a CPU's products.
  if (stage_.cone_)
    features.mul_(variances.mm((waves->frequencies * *stage_.spans_).square().t() * -0.5).clamp_min_(-20).exp_());
  return waves->linear.defined() ? features.addmm_(coordinates, waves->linear.t()) : features;
}

at::Tensor StagePass::Input(const Points& points) const {
  if (!stage_.reads_rays()) return points.positions;
  at::Tensor encoded = grid_ ? EncodeGrid(points) : EncodeWaves(points);
  if (!stage_.joint_) return encoded;
  kernels::EncodeDirections encode = stage_.directions_;
  const at::Tensor directions = Floats({points.size(), encode.features()}, backend_);
  encode.rays = points.rays.get();
  encode.samples = points.samples.get();
  encode.live = points.live;
  encode.encoded = DataOf(directions);
  Launch(encode, points.size(), backend_);
  return at::cat({encoded, directions}, 1);
}

at::Tensor StagePass::Geometry(const Points& points) const { return geometry_.Forward(Input(points), points.live); }

at::Tensor StagePass::Colours(const Points& points, const at::Tensor& geometry) const {
  return Colours(at::cat({geometry, Directions(points.rays)}, 1), nullptr);
}

at::Tensor StagePass::BackpropagateColours(const at::Tensor& shading, const at::Tensor& gradient, const int32_t* live) {
  return colour_->Backward(shading, gradient, live, /*to_input=*/true);
}

void StagePass::BackpropagateGeometry(const Points& points, const at::Tensor& gradient) {
  const at::Tensor of_input = geometry_.Backward(Input(points), gradient, points.live, /*to_input=*/grid_ != nullptr);
  if (!grid_) return;
  const at::Tensor of_samples =
      of_input.slice(1, 0, stage_.inputs_ - (stage_.joint_ ? stage_.directions_.features() : 0)).contiguous();
  if (!stage_.cone_) {
    grid_->Backward(points.positions, of_samples, points.live, /*to_input=*/false);
    return;
  }
  const Hexagons hexagons = PlaceHexagons(points);
  const at::Tensor of_points = Floats({kHexagon, points.size(), layout_.outputs()}, backend_);
  Average(points, hexagons, of_points, of_samples, /*backwards=*/true);
  for (int j = 0; j < kHexagon; ++j)
    grid_->Backward(hexagons.positions[j], of_points[j], points.live, /*to_input=*/false);
}

void StagePass::Finish() {
  geometry_.Finish();
  if (colour_) colour_->Finish();
  if (grid_) grid_->Finish();
}

}  // namespace inr
