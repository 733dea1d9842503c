// One radiance field: a geometry network, from a sample to its raw density and further features, and a colour network,
// from those and the direction of view to a raw colour.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/networks/field.h"
#include "server/render/buffer.h"

namespace inr {

// N samples. Only a stage that reads_rays() needs more than their positions.
struct Points {
  at::Tensor positions;  // N x 3, in the field's cube.
  Buffer<kernels::Sample> samples;
  Buffer<kernels::Ray> rays;
  const int32_t* live = nullptr;  // On a GPU: only so many of the N exist.

  int64_t size() const { return positions.size(0); }
};

class Stage {
 public:
  // Declares parameters whose names begin with `prefix`. `shape` gives the proportions. Without `coloured` it has the
  // density alone.
  Stage(const v1::FitOptions& options, const kernels::Space& space, FieldShape shape, bool coloured,
        const std::string& prefix, Parameters& parameters);

  int features() const { return features_; }
  // Of the direction's encoding, as the colour network reads it.
  int direction_features() const { return colour_ == nullptr ? 0 : directions_.features(); }
  bool coloured() const { return colour_ != nullptr || joint_; }
  bool reads_rays() const { return joint_ || cone_; }
  // Of the widest array that it needs per sample.
  int64_t floats_per_sample() const;
  // One or two.
  std::vector<Field*> networks() const;

 private:
  friend class StagePass;

  kernels::Space space_;
  bool joint_;
  bool cone_;
  int features_;
  kernels::EncodeDirections directions_;
  // Null if the geometry network has the encoding in its own Chain.
  std::unique_ptr<Encoding> encoding_;
  const at::Tensor* spans_ = nullptr;
  int inputs_ = 3;
  std::unique_ptr<Field> geometry_;
  std::unique_ptr<Field> colour_;
  const at::Tensor* joint_colours_ = nullptr;  // Picks the colour out of the geometry.
};

// A stage with the values that its parameters have now. The const calls are thread-safe.
//
// It keeps no activations, and leaves autograd only what computes the weights. A fit can therefore weigh many samples,
// and backpropagate just the few that matter.
class StagePass {
 public:
  StagePass(const Stage& stage, const Backend& backend);

  const Stage& stage() const { return stage_; }
  // Whether Points::live may be set.
  bool fused() const;

  // N x features(), with the raw density first.
  at::Tensor Geometry(const Points& points) const;
  // A row per ray, of direction_features().
  at::Tensor Directions(const Buffer<kernels::Ray>& rays) const;
  // From a row of the geometry and the direction per sample to N x 3.
  at::Tensor Colours(const at::Tensor& shading, const int32_t* live) const { return colour_->Forward(shading, live); }
  // The same for points that have a ray each.
  at::Tensor Colours(const Points& points, const at::Tensor& geometry) const;

  // These add to the parameters' gradients. The first returns that of `shading`.
  at::Tensor BackpropagateColours(const at::Tensor& shading, const at::Tensor& gradient, const int32_t* live);
  void BackpropagateGeometry(const Points& points, const at::Tensor& gradient);
  // Completes them.
  void Finish();

 private:
  struct Hexagons {
    at::Tensor positions;
    at::Tensor deviations;
  };
  Hexagons PlaceHexagons(const Points& points) const;
  void Average(const Points& points, const Hexagons& hexagons, const at::Tensor& of_points,
               const at::Tensor& of_samples, bool backwards) const;
  at::Tensor EncodeGrid(const Points& points) const;
  at::Tensor EncodeWaves(const Points& points) const;
  // What the geometry network reads.
  at::Tensor Input(const Points& points) const;

  const Stage& stage_;
  Backend backend_;
  PreparedChain geometry_;
  std::unique_ptr<PreparedChain> colour_;
  std::unique_ptr<PreparedChain> grid_;  // Of an encoding outside the network, with its layout.
  kernels::Grid layout_{};
};

}  // namespace inr
