#include "server/serving/renderer.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace inr {
namespace {

constexpr int kLobes = 3;
// The most floats of horizontally filtered rows that are held at once.
constexpr int64_t kStripFloats = 1 << 20;
// Added to alpha where it weights colour, so that wholly transparent areas keep their colour.
constexpr float kLeastWeight = 1e-3F;

double Lanczos(double x) {
  const double angle = std::numbers::pi * x;
  return std::abs(x) < 1e-9 ? 1 : kLobes * std::sin(angle) * std::sin(angle / kLobes) / (angle * angle);
}

// Where the field is evaluated along one axis, for the outputs [first, first + count).
std::vector<float> Centres(const RenderPlan::Axis& axis, int64_t samples, int64_t first, int64_t count) {
  std::vector<float> coordinates(count);
  const double step = axis.step() / samples;
  const double start = axis.start / samples + (0.5 * step);
  for (int i = 0; i < count; ++i) coordinates[i] = static_cast<float>(start + (static_cast<int>(first) + i) * step);
  return coordinates;
}

// The outputs [first, first + count) of one axis, each as a weighted run of evaluated samples.
struct AxisFilter {
  struct Run {
    int64_t first;  // In `coordinates`.
    std::vector<float> weights;
  };

  AxisFilter(const RenderPlan::Axis& axis, int64_t samples, int64_t first, int64_t count, bool always) {
    if (!axis.shrinks() && !always) {
      coordinates = Centres(axis, samples, first, count);
      for (int64_t i = 0; i < count; ++i) runs.push_back({i, {1}});
      return;
    }
    const double step = std::max(axis.step(), 1.0);
    const auto centre = [&](int64_t output) { return axis.start + (output + 0.5) * axis.step() - 0.5; };
    const auto begin = [&](int64_t output) { return std::max<int64_t>(0, std::ceil(centre(output) - kLobes * step)); };
    const auto end = [&](int64_t output) {
      return std::min<int64_t>(samples, std::floor(centre(output) + kLobes * step) + 1);
    };
    coordinates = Centres({0, static_cast<double>(samples), samples}, samples, begin(first),
                          end(first + count - 1) - begin(first));
    for (int64_t output = first; output < first + count; ++output) {
      Run& run = runs.emplace_back(Run{.first = begin(output) - begin(first)});
      for (int64_t i = begin(output); i < end(output); ++i) run.weights.push_back(Lanczos((i - centre(output)) / step));
      const double sum = std::accumulate(run.weights.begin(), run.weights.end(), 0.0);
      for (float& weight : run.weights) weight /= sum;
    }
  }

  std::vector<float> coordinates;
  std::vector<Run> runs;
};

// Evaluates the field at every pairing of `xs` and `ys`, in row order.
void EvaluateLattice(const Predictor& predictor, std::span<const float> xs, std::span<const float> ys, int channels,
                     float* values) {
  const int64_t width = std::ssize(xs);
  predictor.ForEachPiece(width * std::ssize(ys), [&](int64_t first, int64_t count) {
    const int64_t end = first + count;
    thread_local std::vector<float> buffer;
    buffer.resize(std::max<size_t>(buffer.size(), 2 * count));
    float* points = buffer.data();
    for (int64_t row = first / width; row * width < end; ++row) {
      const float y = ys[row];
      for (int64_t x = std::max<int64_t>(0, first - row * width), last = std::min(width, end - row * width); x < last;
           ++x) {
        *points++ = xs[x];
        *points++ = y;
      }
    }
    predictor.Predict(buffer.data(), count, values + first * channels);
  });
}

// Multiplies or divides colours by their weight.
void WeightByAlpha(std::span<float> pixels, int channels, bool undo) {
  for (size_t at = 0; at < pixels.size(); at += channels) {
    const float weight = std::max(pixels[at + channels - 1], 0.0F) + kLeastWeight;
    for (int c = 0; c + 1 < channels; ++c) pixels[at + c] *= undo ? 1 / weight : weight;
  }
}

template <int kChannels>
void FilterRow(const AxisFilter& filter, const float* from, float* to) {
  for (const AxisFilter::Run& run : filter.runs) {
    float sum[kChannels] = {};
    const float* pixel = from + run.first * kChannels;
    for (const float weight : run.weights) {
      for (int c = 0; c < kChannels; ++c) sum[c] += weight * pixel[c];
      pixel += kChannels;
    }
    to = std::copy_n(sum, kChannels, to);
  }
}

void RenderFiltered(const Predictor& predictor, const v1::Domain& domain, const RenderPlan& plan, int64_t first_row,
                    std::span<float> values) {
  const int64_t row_values = plan.row_values();
  const int64_t rows = std::ssize(values) / row_values;
  const AxisFilter across(plan.x, domain.size(0), 0, plan.x.size, domain.has_alpha());
  const AxisFilter down(plan.y, domain.size(1), first_row, rows, domain.has_alpha());
  constexpr decltype(&FilterRow<1>) kFilterRow[] = {FilterRow<1>, FilterRow<2>, FilterRow<3>, FilterRow<4>};

  const int64_t sampled_values = std::ssize(across.coordinates) * plan.channels;
  const int64_t sampled_rows = std::ssize(down.coordinates);
  const int64_t strip_rows = std::clamp<int64_t>(kStripFloats / std::max(sampled_values, row_values), 1, sampled_rows);
  std::vector<float> sampled(strip_rows * sampled_values);
  std::vector<float> filtered(strip_rows * row_values);
  std::ranges::fill(values, 0);
  for (int64_t top = 0; top < sampled_rows; top += strip_rows) {
    const int64_t bottom = std::min(sampled_rows, top + strip_rows);
    EvaluateLattice(predictor, across.coordinates, std::span(down.coordinates).subspan(top, bottom - top),
                    plan.channels, sampled.data());
    predictor.compute().ParallelFor(bottom - top, [&](int64_t row) {
      const std::span<float> from = std::span(sampled).subspan(row * sampled_values, sampled_values);
      if (domain.has_alpha()) WeightByAlpha(from, plan.channels, /*undo=*/false);
      kFilterRow[plan.channels - 1](across, from.data(), &filtered[row * row_values]);
    });
    predictor.compute().ParallelFor(rows, [&](int64_t row) {
      const AxisFilter::Run& run = down.runs[row];
      float* to = &values[row * row_values];
      for (int64_t y = std::max(top, run.first); y < std::min(bottom, run.first + std::ssize(run.weights)); ++y) {
        const float weight = run.weights[y - run.first];
        const float* from = &filtered[(y - top) * row_values];
        for (int64_t i = 0; i < row_values; ++i) to[i] += weight * from[i];
      }
    });
  }
  if (domain.has_alpha()) WeightByAlpha(values, plan.channels, /*undo=*/true);
  // The filter overshoots at edges.
  if (domain.element_type() != v1::ELEMENT_TYPE_FLOAT32) {
    kernels::Rescale({.lowest = 0, .highest = 1}, values.data(), std::ssize(values), values.data());
  }
}

}  // namespace

void RenderRows(const Predictor& predictor, const v1::Domain& domain, const RenderPlan& plan, int64_t first_row,
                std::span<float> values) {
  if (values.empty()) return;
  const auto on_pixels = [](const RenderPlan::Axis& axis) {
    return axis.step() == 1 && axis.start == std::floor(axis.start);
  };
  const bool blends_alpha = domain.has_alpha() && !(on_pixels(plan.x) && on_pixels(plan.y));
  if (plan.x.shrinks() || plan.y.shrinks() || blends_alpha)
    return RenderFiltered(predictor, domain, plan, first_row, values);
  EvaluateLattice(predictor, Centres(plan.x, domain.size(0), 0, plan.x.size),
                  Centres(plan.y, domain.size(1), first_row, std::ssize(values) / plan.row_values()), plan.channels,
                  values.data());
}

}  // namespace inr
