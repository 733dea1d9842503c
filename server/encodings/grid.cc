#include "server/encodings/grid.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "ATen/ops/cat.h"
#include "ATen/ops/ones_like.h"
#include "ATen/ops/zeros_like.h"
#include "absl/strings/str_cat.h"

#include "server/base/checked_size.h"
#include "server/tensors/formulas.h"

namespace inr {
namespace {

// Odd numbers that spread the rows of a hashed grid over its keys.
constexpr std::array<uint32_t, kernels::kMaxGridDimensions> kHashSteps = {0, 2654435761, 805459861, 3674653429};

kernels::Interpolation InterpolationOf(const v1::GridOptions& options) {
  if (options.interpolation() == v1::GridOptions::LINEAR) return kernels::Interpolation::kLinear;
  return options.interpolation() == v1::GridOptions::B_SPLINE ? kernels::Interpolation::kBSpline
                                                              : kernels::Interpolation::kOMoms;
}

template <int kTaps>
at::Tensor InterpolateLevel(const kernels::Grid& grid, const kernels::GridLevel& level, const at::Tensor& table,
                            const at::Tensor& positions) {
  struct Tap {
    at::Tensor index;
    at::Tensor weight;
  };
  const auto taps_along = [&](int axis) {
    at::Tensor weights[kTaps];
    const int resolution = level.resolution[axis];
    const at::Tensor first =
        formulas::LocateTaps<kTaps>(grid.interpolation, positions.select(1, axis), resolution, weights);
    std::vector<Tap> taps(kTaps);
    for (int i = 0; i < kTaps; ++i) taps[i] = {(first.to(at::kLong) + i).clamp(0, resolution - 1), weights[i]};
    return taps;
  };

  const std::vector<Tap> columns = taps_along(0);
  std::vector<Tap> rows = {{at::zeros_like(columns[0].index), at::ones_like(columns[0].weight)}};
  for (int axis = 1; axis < grid.dimensions; ++axis) {
    std::vector<Tap> longer;
    for (const Tap& tap : taps_along(axis)) {
      const at::Tensor step = formulas::MulLow(tap.index, level.key_steps[axis]);
      for (const Tap& row : rows)
        longer.push_back({(row.index + step) & formulas::kLow32Bits, row.weight * tap.weight});
    }
    rows = std::move(longer);
  }

  at::Tensor features;
  for (const Tap& row : rows) {
    const at::Tensor start =
        level.hashed ? formulas::ShiftDown<32>(formulas::Scramble(row.index) * int64_t{level.row_starts()}) : row.index;
    for (const Tap& column : columns) {
      const at::Tensor term = table.index_select(0, start + column.index) * (row.weight * column.weight).unsqueeze(1);
      features = features.defined() ? features + term : term;
    }
  }
  return features;
}

class GridEncoding final : public Encoding {
 public:
  GridEncoding(kernels::Grid layout, Parameters& parameters) : Encoding(layout.outputs()), layout_(std::move(layout)) {
    const auto vertices = [&](const kernels::GridLevel& level) {
      return static_cast<double>(SaturatingProduct(std::span(level.resolution).first(layout_.dimensions)));
    };
    for (const kernels::GridLevel& level : layout_.levels) {
      tables_.push_back(&parameters.Declare({
          .name = absl::StrCat("grid.", tables_.size()),
          .shape = {level.entries, level.features},
          .group = Parameter::Group::kGrid,
          // The norm of a vertex's footprint.
          .importance = static_cast<float>(std::sqrt(vertices(layout_.levels[0]) / vertices(level))),
      }));
    }
  }

  std::optional<GridTables> tables() const override {
    GridTables grid{.layout = layout_};
    for (const Parameter* table : tables_) grid.tables.push_back(table->value);
    return grid;
  }

  std::string kinks() const override {
    if (layout_.interpolation == kernels::Interpolation::kBSpline) return {};
    const bool is_linear = layout_.interpolation == kernels::Interpolation::kLinear;
    return absl::StrCat(
        is_linear ? "its grids are piecewise linear" : "the slope of its O-MOMS grids jumps at their vertices",
        "; fit it with interpolation=b-spline");
  }

  std::vector<int> feature_roles() const override {
    std::vector<int> roles;
    for (const kernels::GridLevel& level : layout_.levels) {
      for (int feature = 0; feature < level.features; ++feature) roles.push_back(feature);
    }
    return roles;
  }

 private:
  kernels::Grid layout_;
  std::vector<const Parameter*> tables_;
};

}  // namespace

kernels::GridLevel DenseLevel(std::span<const int64_t> resolution, int features, kernels::Interpolation interpolation) {
  kernels::GridLevel level{.features = features};
  std::ranges::copy(resolution, level.resolution.begin());
  level.row_length = std::max(level.resolution[0], kernels::Taps(interpolation));
  level.entries = level.row_length;
  for (size_t axis = 1; axis < resolution.size(); ++axis) {
    level.key_steps[axis] = static_cast<uint32_t>(level.entries);
    level.entries = SaturatingProduct({level.entries, resolution[axis]});
  }
  return level;
}

kernels::Grid GridLayout(const v1::GridOptions& options, const FieldShape& shape, std::span<const int32_t> sides) {
  if (shape.dimensions() > kernels::kMaxGridDimensions) throw std::invalid_argument("a grid takes at most four axes");
  kernels::Grid grid{.dimensions = shape.dimensions(), .interpolation = InterpolationOf(options)};
  double longest = options.finest_resolution();
  for (int index = 0; index < options.levels(); ++index, longest /= options.growth()) {
    std::vector<int64_t> resolution;
    for (const int64_t size : shape.size) {
      const double share = static_cast<double>(size) / shape.longest_side();
      resolution.push_back(std::max<int64_t>(1, std::llround((sides.empty() ? longest : sides[index]) * share)));
    }
    kernels::GridLevel level =
        DenseLevel(resolution, index == 0 ? options.finest_features() : options.features(), grid.interpolation);
    const int64_t table_size = std::max<int64_t>(options.table_size(), 2 * level.row_length);
    level.hashed = options.table_size() > 0 && level.entries > table_size;
    if (level.hashed) {
      level.entries = table_size;
      level.key_steps = kHashSteps;
    }
    grid.levels.push_back(level);
  }
  return grid;
}

std::unique_ptr<Encoding> MakeGridEncoding(kernels::Grid layout, Parameters& parameters) {
  return std::make_unique<GridEncoding>(std::move(layout), parameters);
}

at::Tensor EncodePlain(const GridTables& grid, const at::Tensor& positions) {
  const auto interpolate = kernels::Taps(grid.layout.interpolation) == 2 ? InterpolateLevel<2> : InterpolateLevel<4>;
  std::vector<at::Tensor> levels(grid.tables.size());
  for (size_t i = 0; i < levels.size(); ++i)
    levels[i] = interpolate(grid.layout, grid.layout.levels[i], grid.tables[i], positions);
  return at::cat(levels, 1);
}

}  // namespace inr
