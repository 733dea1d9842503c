// TUNER (Novello et al. 2025). A sine of a sum of sines has only whole combinations of their frequencies, with
// amplitudes that the weights bound. So the input frequencies are fixed whole numbers, and the hidden weights are kept
// small.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "ATen/TensorOperators.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/where.h"
#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

// Spectral sampling: the unit vectors, then rows from a dense low square, then distinct rows of a coarse lattice.
void SampleSpectrum(const v1::TunerOptions& tuner, const at::Tensor& cycles, const at::Generator& generator) {
  const int64_t rows = cycles.size(0);
  const int64_t axes = cycles.size(1);
  cycles.diagonal().fill_(1);
  if (rows <= axes) return;
  const int64_t first_high = axes + std::llround(tuner.low_share() * (rows - axes));
  const at::Tensor low = cycles.slice(0, axes, first_high);
  low.random_(-tuner.low_band(), tuner.low_band() + 1, generator);
  low.select(1, 0).random_(0, tuner.low_band() + 1, generator);

  const int64_t high = rows - first_high;
  const auto per_side = static_cast<int64_t>(std::pow(high / std::exp2(axes - 1), 1.0 / axes) + 1e-9) + 1;
  const int64_t spacing = std::max<int64_t>(tuner.band() / per_side, 1);
  const int64_t choices = 2 * tuner.band() / spacing + 1;
  const int64_t first_choices = std::min(per_side + 2, choices);
  const bool distinct = first_choices * std::pow(choices, axes - 1) >= high;
  std::set<std::vector<float>> drawn;
  for (int64_t row = first_high; row < rows;) {
    const at::Tensor frequency = cycles[row].random_(0, choices, generator);
    frequency[0].random_(0, first_choices, generator);
    frequency.mul_(spacing).sub_(tuner.band());
    if (drawn.emplace(Elements(frequency).begin(), Elements(frequency).end()).second || !distinct) ++row;
  }
}

class Tuner final : public Network {
 public:
  explicit Tuner(NetworkParts& parts)
      : Network(parts, /*fewest_layers=*/1),
        cycles_(parts.parameters.Declare(
            {.name = "layer.0.frequencies",
             .shape = {tuner().input_width(), encoding().outputs()},
             .initialize = [this](const at::Tensor& value,
                                  const at::Generator& generator) { SampleSpectrum(tuner(), value, generator); },
             .trained = false})),
        phases_(parts.parameters.Declare({.name = "layer.0.bias",
                                          .shape = {tuner().input_width()},
                                          .initialize = Uniform(FanInBound(encoding().outputs())),
                                          .role = Parameter::Role::kBias})) {
    for (int index = 1; index <= options().hidden_layers(); ++index) {
      const bool last = index == options().hidden_layers();
      const int inputs = index == 1 ? tuner().input_width() : options().width();
      const std::string name = absl::StrCat("layer.", index);
      layers_.emplace_back(name, inputs, last ? parts.shape.outputs : options().width(),
                           SirenBound(index, inputs, tuner().omega()), parts.parameters);
      if (last || tuner().bounds() != v1::TunerOptions::LEARNED) continue;
      const auto start = [this, index](const at::Tensor& value, const at::Generator&) {
        value.copy_(FirstBounds(index));
      };
      learned_bounds_.push_back(&parts.parameters.Declare({name + ".bound", {inputs}, start}));
    }
  }

  void Start(const FieldStart& /*start*/, const Backend& /*backend*/) override {
    for (int index = 1; tuner().bounds() == v1::TunerOptions::FIXED && index < options().hidden_layers(); ++index)
      fixed_bounds_.emplace_back(-FirstBounds(index), FirstBounds(index));
  }

  at::Tensor Penalty() const override {
    at::Tensor sum;
    for (const Parameter* bound : learned_bounds_)
      sum = sum.defined() ? sum + bound->value.mean() : bound->value.mean();
    return sum.defined() ? sum * tuner().bound_penalty() : sum;
  }

  void AfterStep(double /*progress*/) override {
    for (const Parameter* bound : learned_bounds_) bound->value.abs_();
    for (size_t i = 0; i < fixed_bounds_.size(); ++i)
      layers_[i].weight->value.clamp_(fixed_bounds_[i].first, fixed_bounds_[i].second);
  }

 private:
  const v1::TunerOptions& tuner() const { return options().tuner(); }

  // For each column of a hidden layer's weights as they are stored, which is without omega.
  at::Tensor FirstBounds(int layer) const {
    const at::Tensor& cycles = cycles_.value;
    if (layer > 1) return cycles.new_full({options().width()}, tuner().deep_bound() / tuner().omega());
    const at::Tensor size = tuner().bound_rule() == v1::TunerOptions::STATED
                                ? cycles.abs().amax(1)
                                : cycles.amax(1) * (std::numbers::pi * std::numbers::pi);
    return at::where(size <= tuner().low_band(), tuner().low_bound(), tuner().high_bound()).to(cycles.scalar_type()) /
           tuner().omega();
  }

  void Append(Chain& chain, std::optional<int> /*level*/) const override {
    chain.Add({cycles_.value * (2 * std::numbers::pi / tuner().period()), phases_.value, {Kind::kSine, 1}});
    for (size_t i = 0; i < layers_.size(); ++i) {
      Layer layer = layers_[i].With({Kind::kSine, static_cast<float>(tuner().omega())});
      if (i < learned_bounds_.size())
        layer.weight = (layer.weight * tuner().omega()).tanh() * learned_bounds_[i]->value;
      chain.Add(layer);
    }
    chain.layers.back().activation = {};
  }

  const Parameter& cycles_;
  const Parameter& phases_;
  std::vector<Affine> layers_;  // From layer 1.
  std::vector<const Parameter*> learned_bounds_;
  std::vector<std::pair<at::Tensor, at::Tensor>> fixed_bounds_;  // Below and above. Only in training.
};

}  // namespace

std::unique_ptr<Field> MakeTuner(NetworkParts parts) { return std::make_unique<Tuner>(parts); }

}  // namespace inr
