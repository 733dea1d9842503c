#include "server/render/occupancy_tracker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/full.h"
#include "ATen/ops/zeros.h"

#include "server/base/checked_size.h"
#include "server/render/tracer.h"

namespace inr {
namespace {

using kernels::Occupancy;

constexpr int64_t kStepsPerUpdate = 8;
// Of an update, in steps' worth of samples.
constexpr int64_t kProbes = 2;
// Per length of the cube. A cell of this density stops a fortieth of the light at a resolution of 128.
constexpr double kEmptyDensity = 3;
constexpr int64_t kStepsToGrow = 256;
// What each probe leaves of a cell's record.
constexpr float kFading = 0.3F;

}  // namespace

OccupancyTracker::OccupancyTracker(const RadianceField& field, std::span<const uint64_t> possible, bool continued,
                                   const Backend& backend)
    : field_(field), possible_(possible, backend), continued_(continued) {
  float slope = 0;
  first_density_ = field.density()(0, slope);
  for (const uint64_t brick : possible) possible_cells_ += std::popcount(brick);
  const int64_t cells = std::ssize(possible) * Occupancy::kCells;
  records_ = at::full({cells}, first_density_, backend.memory());
  met_ = at::zeros({cells}, at::device(backend.memory()).dtype(at::kChar));
  occupied_ = at::full({1}, possible_cells_, at::kLong);
  if (!continued) field.cells().view(at::kByte).flatten().copy_(possible_.bytes());
}

void OccupancyTracker::BeforeStep(int64_t step, uint64_t seed, const Backend& backend) {
  if (!std::exchange(measured_, true)) field_.MeasureClearance(backend);
  if (step == 0 || step % kStepsPerUpdate != 0) return;
  const at::NoGradGuard no_gradients;
  const Occupancy grid = field_.occupancy();
  const int64_t bricks = possible_.size();
  const auto update = static_cast<uint32_t>(step / kStepsPerUpdate);
  int64_t& occupied = Elements<int64_t>(occupied_)[0];
  const int64_t wanted = occupied + (possible_cells_ - occupied) / kernels::ChooseCells::kRarer;
  const auto period = std::bit_ceil<uint32_t>(wanted / (kProbes * field_.options().step_samples()));

  const Buffer<uint64_t> chosen(bricks, backend);
  const Counts counts(bricks, backend);
  Launch(kernels::ChooseCells{grid.cells, possible_.get(), met(), update, period, chosen.get(), counts.get()}, bricks,
         backend);
  const at::Tensor first = counts.Offsets();
  const at::Tensor positions = Floats({first[-1].item<int32_t>(), 3}, backend);
  Launch(kernels::PlaceProbes{grid.bricks, chosen.get(), DataOf<int32_t>(first),
                              kernels::scalar::Scramble(static_cast<uint32_t>(seed) + update),
                              DataOf<kernels::Vec3>(positions)},
         bricks, backend);
  const Tracer tracer(field_, backend);
  const at::Tensor raw = Floats({positions.size(0)}, backend);
  for (int64_t at = 0, piece = tracer.points_per_piece(); at < raw.numel(); at += piece)
    raw.slice(0, at, at + piece)
        .copy_(tracer.scene().Geometry(field_.PointsAt(positions.slice(0, at, at + piece), {}, backend)).select(1, 0));

  // At first only what training has pushed down is dropped, or a young field would erase itself.
  const double grown = continued_ ? 1 : std::min(1.0, static_cast<double>(step) / kStepsToGrow);
  const double threshold =
      std::lerp(0.3 * first_density_, std::min(kEmptyDensity, 0.75 * first_density_), grown * grown);
  Launch(kernels::RecordProbes{chosen.get(), DataOf<int32_t>(first), DataOf(raw), field_.density(), kFading,
                               static_cast<float>(threshold), DataOf(records_), DataOf<uint64_t>(field_.cells()),
                               counts.get()},
         bricks, backend);
  occupied = counts.Offsets()[-1].item<int32_t>();
  field_.MeasureClearance(backend);
}

}  // namespace inr
