// The one renderer. It serves every sampler and field, for answers and for training.
//
// Rays are followed in rounds. Each cuts them into intervals, asks a stage for the geometry there, and weighs the
// samples. Only those that are kept go on to the colour network, and only they are backpropagated.
#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "absl/functional/function_ref.h"

#include "server/render/radiance_field.h"

namespace inr {

// One step's rays.
struct RayBatch {
  Buffer<kernels::Ray> rays;
  Buffer<kernels::Target> targets;
  int32_t*
      live;  // On the device: how many of the rays are wanted. With an occupancy grid the step sets the next one's.
  int32_t most_rays;
  const kernels::Annealing* annealing;
  uint8_t* met;  // For kernels::MarkCells, if there is an occupancy grid.
};

// Uses the values that the field's parameters have when it is made. The const calls are thread-safe.
class Tracer {
 public:
  Tracer(const RadianceField& field, const Backend& backend);

  const StagePass& scene() const { return passes_.back(); }
  // How many rays or points make a piece of work that suits the device, in bounded memory.
  int64_t rays_per_piece() const;
  int64_t points_per_piece() const;
  // Whether Backpropagate gives every array a fixed capacity and never waits for the device, and so can be recorded.
  bool recordable() const;

  Buffer<kernels::Exposure> Expose(const Buffer<kernels::Ray>& rays, bool with_normals) const;

  // Adds the gradient of the batch's loss to the parameters', and returns its mean squared error. Once per Tracer.
  at::Tensor Backpropagate(const RayBatch& batch);

 private:
  struct Flight;
  struct Samples;
  using OnRound = absl::FunctionRef<void(Samples round)>;

  int rounds_before_last() const;
  int StageOf(int round) const;

  // Room for the samples that `counts` has: `capacity` in a fixed flight, and otherwise exactly enough.
  Samples Allocate(const Flight& flight, const Counts& counts, int64_t capacity) const;
  void Start(const Flight& flight, const StagePass& pass) const;
  void Weigh(const Flight& flight, const StagePass& pass, const kernels::Intervals& intervals, Samples& samples) const;
  // Through the occupancy grid, a few samples at a time, until every ray has ended.
  void March(const Flight& flight, OnRound on_round) const;
  // A round of any other sampler. `earlier` is the one before, or null.
  Samples Cut(const Flight& flight, int round, const Samples* earlier) const;
  // The kept samples of `rounds`. Their `values` are what the colour network reads.
  Samples Collect(const Flight& flight, const StagePass& pass, std::span<const Samples> rounds,
                  const at::Tensor& directions, int64_t capacity) const;
  // The raw density's gradient in the cube.
  at::Tensor Slopes(const Points& points) const;

  // Backpropagates the colours' loss, and returns the errors of kernels::CompareColours.
  at::Tensor Learn(const Flight& flight, const RayBatch& batch, StagePass& pass, const Samples& kept, bool last) const;
  at::Tensor TrainByMarching(const Flight& flight, const RayBatch& batch);
  at::Tensor TrainByCutting(const Flight& flight, const RayBatch& batch);

  const RadianceField& field_;
  const v1::RadianceOptions& options_;
  Backend backend_;
  std::deque<StagePass> passes_;
};

}  // namespace inr
