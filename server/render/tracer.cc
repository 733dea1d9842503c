#include "server/render/tracer.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/tensor.h"

namespace inr {
namespace {

using kernels::Vec3;
using Radiance = v1::RadianceOptions;

// What a piece's widest arrays may take. A CPU's stay in its cache.
constexpr int64_t kCpuPieceBytes = int64_t{8} << 20;
constexpr int64_t kGpuPieceBytes = int64_t{2} << 30;

// The samples per ray in successive rounds of a march, of which the last repeats. Those after a ray's end are wasted,
// and on a GPU so is the time between rounds.
constexpr int32_t kCpuQuotas[] = {4, 4, 4, 4, 8, 8, 16, 16, 32};
constexpr int32_t kGpuQuotas[] = {8, 16, 32};
// A recorded step has these rounds and no more. The last has room for this many intervals in all.
constexpr int32_t kFixedQuotas[] = {16, 32, 4096};
constexpr int64_t kFixedIntervals = int64_t{1} << 25;

// Zip-NeRF's, as shares of the ray.
constexpr float kProposalBlurs[] = {0.03F, 0.003F};

kernels::CompareColours::Loss LossOf(const Radiance& options) {
  using enum kernels::CompareColours::Loss;
  return options.loss() == Radiance::HUBER ? kHuber : options.loss() == Radiance::CHARBONNIER ? kCharbonnier : kSquared;
}

// A proposal learns from its faint samples most of all.
float LeastWeight(const Radiance& options, const StagePass& pass) {
  return pass.stage().coloured() ? static_cast<float>(options.least_weight()) : 0;
}

}  // namespace

// Rays on their way.
struct Tracer::Flight {
  Flight(const Buffer<kernels::Ray>& rays, const Backend& backend)
      : rays(rays), states(rays.size(), backend), kept(rays.size(), backend) {}

  Buffer<kernels::Ray> rays;
  Buffer<kernels::RayState> states;
  Counts kept;
  const kernels::Annealing* annealing = nullptr;
  // Set if the arrays have fixed capacities: how many of the rays are wanted.
  const int32_t* live = nullptr;

  bool fixed() const { return live != nullptr; }
};

struct Tracer::Samples {
  at::Tensor first;
  Points points;
  at::Tensor values;  // A row per sample.

  at::Tensor count() const { return first[-1]; }
  kernels::Ragged ragged() const {
    return {DataOf<int32_t>(first), points.rays.size(), points.samples.size(), points.samples.get()};
  }
};

Tracer::Tracer(const RadianceField& field, const Backend& backend)
    : field_(field), options_(field.options()), backend_(backend) {
  for (const Stage& stage : field.stages()) passes_.emplace_back(stage, backend);
}

int64_t Tracer::points_per_piece() const {
  const int64_t bytes = sizeof(kernels::Sample) + sizeof(float) * (3 + scene().stage().floats_per_sample());
  return (backend_.device->is_gpu() ? kGpuPieceBytes : kCpuPieceBytes) / bytes;
}

int64_t Tracer::rays_per_piece() const {
  const bool marches = options_.sampler() == Radiance::OCCUPANCY;
  const int64_t samples = !marches                    ? options_.samples() + options_.coarse_samples()
                          : backend_.device->is_gpu() ? kGpuQuotas[0]
                                                      : kCpuQuotas[0];
  return std::max<int64_t>(points_per_piece() / samples, 1);
}

bool Tracer::recordable() const { return backend_.device->is_gpu() && std::ranges::all_of(passes_, &StagePass::fused); }

int Tracer::rounds_before_last() const {
  return options_.sampler() == Radiance::RESAMPLED ? 1 : static_cast<int>(passes_.size()) - 1;
}

int Tracer::StageOf(int round) const { return std::min(round, static_cast<int>(passes_.size()) - 1); }

Tracer::Samples Tracer::Allocate(const Flight& flight, const Counts& counts, int64_t capacity) const {
  Samples samples = {.first = counts.Offsets()};
  if (!flight.fixed()) capacity = samples.count().item<int32_t>();
  samples.points = {Floats({capacity, 3}, backend_), {capacity, backend_}, flight.rays};
  if (flight.fixed()) samples.points.live = DataOf<int32_t>(samples.first) + flight.rays.size();
  return samples;
}

void Tracer::Start(const Flight& flight, const StagePass& pass) const {
  Launch(kernels::StartRays{flight.rays.get(), LeastWeight(options_, pass), flight.states.get(), flight.kept.get()},
         flight.rays.size(), backend_);
}

void Tracer::Weigh(const Flight& flight, const StagePass& pass, const kernels::Intervals& intervals,
                   Samples& samples) const {
  Launch(kernels::PlaceSamples{field_.space(), flight.rays.get(), intervals, samples.ragged(), flight.states.get(),
                               DataOf<Vec3>(samples.points.positions)},
         flight.rays.size(), backend_);
  samples.values = pass.Geometry(samples.points);
  Launch(kernels::Absorb{samples.ragged(), DataOf(samples.values), pass.stage().features(), field_.density(),
                         LeastWeight(options_, pass), flight.states.get(), flight.kept.get()},
         flight.rays.size(), backend_);
}

void Tracer::March(const Flight& flight, OnRound on_round) const {
  Start(flight, scene());
  const std::span<const int32_t> quotas = flight.fixed()              ? std::span<const int32_t>(kFixedQuotas)
                                          : backend_.device->is_gpu() ? std::span<const int32_t>(kGpuQuotas)
                                                                      : kCpuQuotas;
  const int64_t rays = flight.rays.size();
  const int64_t pairs =
      flight.fixed() ? std::min(rays * quotas.back(), std::max(kFixedIntervals, 32 * rays)) : rays * quotas.back();
  const at::Tensor distances = Floats({pairs, 2}, backend_);
  const Counts counts(rays, backend_);
  int64_t unfinished = rays;  // At most.
  for (size_t round = 0; unfinished > 0 && !(flight.fixed() && round == quotas.size()); ++round) {
    int32_t quota = quotas[std::min(round, quotas.size() - 1)];
    if (!flight.fixed()) quota = static_cast<int32_t>(std::clamp<int64_t>(points_per_piece() / unfinished, 1, quota));
    const kernels::Intervals intervals = {DataOf(distances), quota, /*paired=*/true, pairs, flight.live};
    Launch(kernels::March{field_.space(), field_.occupancy(), 1.0F / static_cast<float>(options_.samples()),
                          flight.annealing, flight.rays.get(), flight.states.get(), intervals, counts.get()},
           rays, backend_);
    Samples samples = Allocate(flight, counts, (kernels::AdaptRays::kWeighedPerKept + 1) * options_.step_samples());
    if (!flight.fixed()) unfinished = samples.points.size() / quota;
    Weigh(flight, scene(), intervals, samples);
    on_round(std::move(samples));
  }
}

Tracer::Samples Tracer::Cut(const Flight& flight, int round, const Samples* earlier) const {
  const StagePass& pass = passes_[StageOf(round)];
  const bool keeps_edges = options_.sampler() == Radiance::HIERARCHICAL;
  const bool proposes = options_.sampler() == Radiance::PROPOSAL;
  const int32_t count = round < rounds_before_last()
                            ? options_.coarse_samples()
                            : options_.samples() + (keeps_edges ? options_.coarse_samples() : 0);
  const int64_t rays = flight.rays.size();
  const at::Tensor edges = Floats({rays, count + 1}, backend_);
  const Counts counts(rays, backend_);
  // NeRF's and mip-NeRF's, the latter of which is for 128 intervals.
  const float padding = keeps_edges || proposes ? 1e-5F : 0.01F;
  Launch(kernels::CutRays{flight.rays.get(), count, earlier == nullptr ? kernels::Ragged{} : earlier->ragged(),
                          keeps_edges, padding, proposes ? flight.annealing : nullptr, DataOf(edges), counts.get()},
         rays, backend_);
  Samples samples = Allocate(flight, counts, rays * count);
  Start(flight, pass);
  Weigh(flight, pass, {DataOf(edges), count}, samples);
  return samples;
}

Tracer::Samples Tracer::Collect(const Flight& flight, const StagePass& pass, std::span<const Samples> rounds,
                                const at::Tensor& directions, int64_t capacity) const {
  const int features = pass.stage().features();
  const int direction_features = pass.stage().direction_features();
  Samples kept = Allocate(flight, flight.kept, capacity);
  kept.values = Floats({kept.points.size(), features + direction_features}, backend_);
  for (const Samples& round : rounds) {
    Launch(kernels::CollectSamples{round.ragged(), DataOf<Vec3>(round.points.positions), DataOf(round.values), features,
                                   DataOf(directions), direction_features, kept.ragged(),
                                   DataOf<Vec3>(kept.points.positions), DataOf(kept.values)},
           round.points.size(), backend_);
  }
  return kept;
}

at::Tensor Tracer::Slopes(const Points& points) const {
  // Differences over the corners of a tetrahedron.
  const at::Tensor corners =
      at::tensor({1.F, 1.F, 1.F, 1.F, -1.F, -1.F, -1.F, 1.F, -1.F, -1.F, -1.F, 1.F}).view({4, 3});
  const Vec3 sides = field_.space().sides;
  const at::Tensor lengths = at::tensor({sides.x, sides.y, sides.z});
  const at::Tensor offsets = (corners * field_.finest_length() / lengths).to(backend_.memory());
  const at::Tensor factors = (corners * lengths).to(backend_.memory());
  const at::Tensor slopes = Floats({points.size(), 3}, backend_).zero_();
  for (int corner = 0; corner < 4; ++corner) {
    const Points moved = field_.PointsAt(points.positions + offsets[corner], {}, backend_);
    slopes.addcmul_(scene().Geometry(moved).slice(1, 0, 1), factors[corner]);
  }
  return slopes;
}

Buffer<kernels::Exposure> Tracer::Expose(const Buffer<kernels::Ray>& rays, bool with_normals) const {
  const at::NoGradGuard no_gradients;
  const Flight flight(rays, backend_);
  const Buffer<kernels::Exposure> exposures(rays.size(), backend_);
  exposures.bytes().zero_();
  const at::Tensor directions = scene().Directions(rays);
  const auto blend = [&](const Samples& round) {
    const Samples kept = Collect(flight, scene(), {&round, 1}, directions, 0);
    if (kept.points.size() == 0) return;
    const at::Tensor colours = scene().Colours(kept.values, nullptr);
    const at::Tensor slopes = with_normals ? Slopes(kept.points) : at::Tensor();
    Launch(kernels::Blend{field_.space(), rays.get(), kept.ragged(), DataOf<Vec3>(colours), DataOf<Vec3>(slopes),
                          exposures.get()},
           rays.size(), backend_);
    flight.kept.Clear();
  };
  if (options_.sampler() == Radiance::OCCUPANCY) {
    March(flight, blend);
    return exposures;
  }
  Samples samples = Cut(flight, 0, nullptr);
  for (int round = 1; round <= rounds_before_last(); ++round) samples = Cut(flight, round, &samples);
  blend(samples);
  return exposures;
}

at::Tensor Tracer::Learn(const Flight& flight, const RayBatch& batch, StagePass& pass, const Samples& kept,
                         bool last) const {
  const int64_t size = kept.points.size();
  const at::Tensor colours = pass.Colours(kept.values, kept.points.live);
  const at::Tensor of_density = Floats({size}, backend_);
  const at::Tensor errors = Floats({flight.rays.size(), 2}, backend_);
  Launch(kernels::CompareColours{.rays = flight.rays.get(),
                                 .states = flight.states.get(),
                                 .targets = batch.targets.get(),
                                 .live = batch.live,
                                 .kept = kept.ragged(),
                                 .colours = DataOf<Vec3>(colours),
                                 .loss = LossOf(options_),
                                 .weight = last ? 1 : static_cast<float>(options_.coarse_weight()),
                                 .distortion = last ? static_cast<float>(options_.distortion()) : 0,
                                 .annealing = batch.annealing,
                                 .subject = field_.subject_distance(),
                                 .density_gradients = DataOf(of_density),
                                 .errors = DataOf<kernels::Point2>(errors)},
         flight.rays.size(), backend_);
  const at::Tensor of_shading = pass.BackpropagateColours(kept.values, colours, kept.points.live);
  const at::Tensor of_geometry = Floats({size, pass.stage().features()}, backend_);
  Launch(kernels::SeedGeometry{kept.ragged(), DataOf(of_shading), static_cast<int32_t>(of_shading.size(1)),
                               DataOf(of_density), pass.stage().features(), DataOf(of_geometry)},
         size, backend_);
  pass.BackpropagateGeometry(kept.points, of_geometry);
  return errors;
}

at::Tensor Tracer::TrainByMarching(const Flight& flight, const RayBatch& batch) {
  std::vector<Samples> rounds;
  at::Tensor weighed;
  March(flight, [&](Samples round) {
    weighed = weighed.defined() ? weighed + round.count() : round.count();
    rounds.push_back(std::move(round));
  });
  const Samples kept = Collect(flight, scene(), rounds, scene().Directions(flight.rays), 2 * options_.step_samples());
  rounds.clear();
  const at::Tensor errors = Learn(flight, batch, passes_.back(), kept, /*last=*/true);
  Launch(kernels::MarkCells{field_.occupancy(), kept.ragged(), DataOf<Vec3>(kept.points.positions), batch.met},
         kept.points.size(), backend_);
  Launch(kernels::AdaptRays{DataOf<int32_t>(kept.count()), DataOf<int32_t>(weighed),
                            static_cast<int32_t>(options_.step_samples()), batch.most_rays, batch.live},
         1, backend_);
  return errors;
}

at::Tensor Tracer::TrainByCutting(const Flight& flight, const RayBatch& batch) {
  std::optional<Samples> weighed;
  std::vector<Samples> kept;
  at::Tensor errors;
  for (int round = 0; round <= rounds_before_last(); ++round) {
    StagePass& pass = passes_[StageOf(round)];
    weighed = Cut(flight, round, weighed ? &*weighed : nullptr);
    kept.push_back(Collect(flight, pass, {&*weighed, 1}, pass.Directions(flight.rays), weighed->points.size()));
    if (pass.stage().coloured()) errors = Learn(flight, batch, pass, kept.back(), round == rounds_before_last());
  }
  for (int round = 0; round < rounds_before_last() && options_.sampler() == Radiance::PROPOSAL; ++round) {
    const at::Tensor of_density = Floats({kept[round].points.size(), 1}, backend_);
    Launch(kernels::CompareProposal{flight.rays.get(), batch.live, kept.back().ragged(), kept[round].ragged(),
                                    kProposalBlurs[round], static_cast<float>(options_.coarse_weight()),
                                    DataOf(of_density)},
           flight.rays.size(), backend_);
    passes_[round].BackpropagateGeometry(kept[round].points, of_density);
  }
  return errors;
}

at::Tensor Tracer::Backpropagate(const RayBatch& batch) {
  Flight flight(batch.rays, backend_);
  flight.annealing = batch.annealing;
  if (recordable()) flight.live = batch.live;
  const at::Tensor sums =
      (options_.sampler() == Radiance::OCCUPANCY ? TrainByMarching(flight, batch) : TrainByCutting(flight, batch))
          .sum(0);
  for (StagePass& pass : passes_) pass.Finish();
  return sums[0] / sums[1].clamp_min(1);
}

}  // namespace inr
