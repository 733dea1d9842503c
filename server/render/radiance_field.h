#pragma once

#include <deque>
#include <vector>

#include "inr/v1/array.pb.h"

#include "server/render/stage.h"

namespace inr {

// A scene's whole model: the stages that its sampler asks, and the occupancy grid if it has one.
class RadianceField final : public Field {
 public:
  // N x the geometry's features, with the raw density first, and N x 3 raw colours.
  static constexpr char kGeometry[] = "geometry";
  static constexpr char kColours[] = "colours";

  // The domain is a scene's, with its layout. Otherwise as MakeField.
  RadianceField(const v1::FitOptions& options, const v1::Domain& domain, Parameters& parameters);

  const v1::RadianceOptions& options() const { return options_; }
  const kernels::Space& space() const { return space_; }
  kernels::DensityRule density() const;
  // The last one is the scene. The others only guide its samples.
  const std::deque<Stage>& stages() const { return stages_; }
  // What the training cameras look along, on the whole.
  kernels::Vec3 usual_view() const { return usual_view_; }
  // Of the cone of one of their pixels, per unit of distance.
  float ray_radius() const { return ray_radius_; }
  // How far they are from the focus, in the unit of the space.
  float subject_distance() const { return subject_distance_; }
  // About the side of the smallest thing that it can hold, in its cube.
  float finest_length() const { return finest_length_; }

  // Without cells if the sampler has no occupancy grid.
  kernels::Occupancy occupancy() const;
  const at::Tensor& cells() const { return cells_->value; }
  // To be called once the occupancy grid has its cells, and whenever they have changed.
  void MeasureClearance(const Backend& backend) const;

  // Samples at `positions`, as small as the photographs' pixels. `views` may be undefined.
  Points PointsAt(const at::Tensor& positions, const at::Tensor& views, const Backend& backend) const;

  // The last stage's outputs, without autograd. Tracer is faster, and trains.
  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const override;

  void Start(const FieldStart& start, const Backend& backend) override;
  bool BeforeStep(double progress, const Backend& backend) override;
  at::Tensor Penalty() const override;
  void AfterStep(double progress) override;
  void BeforeStore() override;

  // Adds the gradient of `grid_decay`.
  void DecayGrids() const;

 private:
  v1::RadianceOptions options_;
  kernels::Space space_;
  kernels::Vec3 usual_view_;
  float ray_radius_;
  float point_radius_;
  float subject_distance_;
  float finest_length_;
  const Parameters& parameters_;
  std::deque<Stage> stages_;
  std::vector<Field*> networks_;
  int bricks_;
  const Parameter* cells_ = nullptr;
  const at::Tensor* clearance_ = nullptr;
};

}  // namespace inr
