// BANF (Shabanov et al. 2024). Any field becomes band-limited when it is sampled on a lattice and interpolated. The
// levels are such fields on ever finer lattices, and each trains in turn on what the coarser ones leave.
#include "server/networks/banf.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <ranges>
#include <stdexcept>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/constant_pad_nd.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/eye.h"
#include "ATen/ops/fft_irfft.h"
#include "ATen/ops/fft_rfft.h"
#include "ATen/ops/meshgrid.h"
#include "ATen/ops/stack.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/encodings/grid.h"
#include "server/networks/network.h"

namespace inr {
namespace {

// Multiplies the spectrum of `count` periodic samples, to give that of B-spline coefficients at twice the rate. Their
// spline is the sinc interpolation of the samples, to 1.2% at the band's edge and far less below it.
at::Tensor SincResponse(int64_t count) {
  at::Tensor response = at::empty({count / 2 + 1}, at::kComplexFloat);
  for (int64_t k = 0; k <= count / 2; ++k) {
    // The new samples begin a quarter of the old spacing earlier.
    const double angle = std::numbers::pi * k / (2 * count);
    const double spline = k == 0 ? 1 : std::pow(std::sin(angle) / angle, 4);
    Elements<c10::complex<float>>(response)[k] = c10::polar<float>((2 * k == count ? 1 : 2) / spline, -angle);
  }
  return response;
}

class Banf final : public ChainField {
 public:
  Banf(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters)
      : outputs_(shape.outputs), is_sinc_(options.network().banf().kernel() == v1::BanfOptions::SINC) {
    const v1::BanfOptions& banf = options.network().banf();
    const int count = banf.detail_levels();
    const int grids = options.encoding().grid().levels();
    if (banf.grid_sides_size() != count * grids ||
        std::ranges::any_of(banf.grid_sides(), [](int side) { return side < 1 || side > limits::kRenderSide; })) {
      throw std::invalid_argument("grid_sides does not have a side for each grid of each level");
    }
    if (shape.dimensions() > kernels::kMaxGridDimensions) throw std::invalid_argument("banf takes at most four axes");

    v1::NetworkOptions inner = options.network();
    inner.mutable_mlp()->set_activation(v1::MlpOptions::RELU);
    inner.mutable_mlp()->set_initialization(banf.initialization());
    for (int index = 0; index < count; ++index) {
      Level& level = levels_.emplace_back();
      for (const int64_t size : shape.size) {
        const double samples = std::ldexp(1.0 * banf.lattice() * size / shape.longest_side(), index + 1 - count);
        level.lattice.push_back(std::max<int64_t>(1, std::llround(samples)));
        if (is_sinc_) level.responses.push_back(&parameters.KeepConstant(SincResponse(level.lattice.back())));
      }

      const int64_t earlier_weights = parameters.count(Parameter::Group::kNetwork);
      const auto earlier = std::ranges::distance(parameters);
      const std::span<const int32_t> sides =
          std::span(banf.grid_sides().data(), count * grids).subspan(index * grids, grids);
      level.field =
          MakeMlp({inner, shape,
                   grids > 0 ? MakeGridEncoding(GridLayout(options.encoding().grid(), shape, sides), parameters)
                             : MakeEncoding(options.encoding(), shape, parameters),
                   parameters});
      // Every step, and every load of the model, runs the network on the whole lattice.
      const int64_t weights = parameters.count(Parameter::Group::kNetwork) - earlier_weights;
      if (const int64_t most = std::min(limits::kLatticePoints, limits::kStepProducts / weights);
          SaturatingProduct(level.lattice) > most) {
        throw std::invalid_argument(absl::StrCat("option lattice is ", banf.lattice(), ", but a network of ", weights,
                                                 " parameters allows at most ", most, " samples in all"));
      }
      inner.set_output(v1::NetworkOptions::CENTRED);
      // The levels' shares of the budget are as 1, 2, 3 and so on.
      level.begin = index * (index + 1.0) / (count * (count + 1));
      for (Parameter& parameter : std::ranges::subrange(parameters.begin() + earlier, parameters.end())) {
        parameter.name = absl::StrCat("level.", index, ".", parameter.name);
        parameter.phase_begin = level.begin;
        parameter.phase_end = (index + 1) * (index + 2.0) / (count * (count + 1));
        if (index + 1 == count) parameter.rate *= banf.finest_rate();
        if (index == 0 && parameter.group == Parameter::Group::kGrid) parameter.initialize = Normal(0.01);
      }
    }
  }

  std::vector<std::vector<double>> bands() const override {
    std::vector<std::vector<double>> bands;
    for (const Level& level : levels_) {
      bands.emplace_back();
      for (const int64_t samples : level.lattice) bands.back().push_back(samples / 2.0);
    }
    return bands;
  }

  std::string kinks() const override {
    return is_sinc_ ? "" : "its lattices are interpolated linearly; fit it with kernel=sinc";
  }

  std::optional<Chain> TrainingChain(const Backend& backend) const override {
    return AsChain(training_level_, backend);
  }

  bool BeforeStep(double progress, const Backend& /*backend*/) override {
    const int level =
        static_cast<int>(std::ranges::upper_bound(levels_, progress, {}, &Level::begin) - levels_.begin()) - 1;
    if (std::exchange(training_level_, level) == level) return false;
    const absl::MutexLock lock(mutex_);
    for (const Level& each : levels_) each.table.reset();
    return true;
  }

 private:
  struct Level {
    std::unique_ptr<Field> field;
    std::vector<int64_t> lattice;  // Samples per axis, x first.
    std::vector<const at::Tensor*> responses;
    double begin;
    mutable at::Tensor table;  // Kept while the level does not train.
  };

  // The vertices of the grid that interpolates a level: its axes, slowest first, and then the channels.
  at::Tensor Tabulate(const Level& level, Backend backend) const {
    backend.form = Form::kFused;
    std::vector<at::Tensor> centres;
    for (const int64_t samples : std::views::reverse(level.lattice))
      centres.push_back((at::arange(samples, at::device(backend.memory()).dtype(at::kFloat)) + 0.5) / samples);
    std::vector<at::Tensor> axes = at::meshgrid(centres, "ij");
    std::ranges::reverse(axes);
    std::vector<int64_t> shape = axes[0].sizes().vec();
    shape.push_back(outputs_);
    at::Tensor table = level.field->Evaluate({at::stack(axes, -1).flatten(0, -2)}, backend).at(kValues).view(shape);
    for (int axis = 0; axis < std::ssize(level.responses); ++axis) {
      const at::Tensor spectrum = at::fft_rfft(table.transpose(-2 - axis, -1)) * *level.responses[axis];
      table = at::fft_irfft(spectrum, 2 * level.lattice[axis]).transpose(-2 - axis, -1);
    }
    return table.contiguous();
  }

  at::Tensor TableOf(int index, const Backend& backend) const {
    const Level& level = levels_[index];
    if (index == training_level_) return Tabulate(level, backend);
    const absl::MutexLock lock(mutex_);
    const at::NoGradGuard no_gradients;
    if (!level.table.defined()) level.table = Tabulate(level, backend);
    return level.table;
  }

  // The sum of the levels' grids.
  Chain chain(std::optional<int> level, const Backend& backend) const override {
    GridTables grid{{.dimensions = static_cast<int>(levels_[0].lattice.size()),
                     .interpolation = is_sinc_ ? kernels::Interpolation::kBSpline : kernels::Interpolation::kLinear}};
    const int count = level.value_or(levels_.size() - 1) + 1;
    for (int index = 0; index < count; ++index) {
      for (const at::Tensor& part : TableOf(index, backend).split(kernels::kMaxGridFeatures, -1)) {
        const std::vector<int64_t> resolution(part.sizes().rbegin() + 1, part.sizes().rend());
        const kernels::GridLevel& added =
            grid.layout.levels.emplace_back(DenseLevel(resolution, part.size(-1), grid.layout.interpolation));
        const int64_t padding = added.row_length - resolution[0];
        grid.tables.push_back((padding > 0 ? at::constant_pad_nd(part, {0, 0, 0, padding}) : part)
                                  .reshape({added.entries, added.features}));
      }
    }
    const at::Tensor sum = at::eye(outputs_, grid.tables[0].options()).repeat({1, count});
    return {std::move(grid), {{sum}}};
  }

  int outputs_;
  bool is_sinc_;
  std::vector<Level> levels_;
  std::optional<int> training_level_;
  mutable absl::Mutex mutex_;  // For the tables.
};

}  // namespace

std::unique_ptr<Field> MakeBanf(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters) {
  return std::make_unique<Banf>(options, shape, parameters);
}

std::vector<int32_t> BanfGridSides(const v1::FitOptions& options) {
  const v1::GridOptions& grid = options.encoding().grid();
  const int levels = options.network().banf().detail_levels();
  const double coarsest =
      std::max(1.0, std::round(grid.finest_resolution() / std::pow(grid.growth(), grid.levels() - 1)));
  std::vector<int32_t> sides;
  for (int level = 0; level < levels; ++level) {
    const double finest = std::max(1.0, std::ldexp(grid.finest_resolution(), level + 1 - levels));
    const double first = std::min(coarsest, finest);
    // Truncated as in the authors' code, where rounding takes one off some sides.
    const double growth = std::exp((std::log(finest) - std::log(first)) / std::max(1, grid.levels() - 1));
    for (int index = grid.levels() - 1; index >= 0; --index)
      sides.push_back(static_cast<int32_t>(grid.levels() == 1 ? finest : first * std::pow(growth, index)));
  }
  return sides;
}

}  // namespace inr
