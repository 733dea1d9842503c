// Rectified layers after an encoding.
//
// After learned features it starts as a linear decoder, so that the features learn from the first step: one unit per
// output carries a colour component through every layer, lifted by a bias that keeps its ReLU open. The other units
// start random but almost unheard, and learn the corrections.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

constexpr float kLift = 1;

// Channel `channel` of the direction that features with index `role` start out as. For colour these are brightness,
// alpha if there is one, and two opponent colours, so that a grid with fewer features holds what matters most.
float Component(int role, int channel, int channels) {
  // Orthogonal, and all of one length.
  constexpr float kRoot3 = std::numbers::sqrt3_v<float>;
  constexpr float kHalfRoot2 = std::numbers::sqrt2_v<float> / 2;
  constexpr float kDirections[4][4] = {{1, 1, 1, 0},
                                       {0, 0, 0, kRoot3},
                                       {kRoot3 * kHalfRoot2, 0, -kRoot3 * kHalfRoot2, 0},
                                       {kHalfRoot2, -2 * kHalfRoot2, kHalfRoot2, 0}};
  if (channels == 3) return kDirections[role == 0 ? 0 : role + 1][channel];
  if (channels == 4) return kDirections[role][channel];
  return role == channel ? 1 : 0;
}

class Mlp final : public Stack {
 public:
  explicit Mlp(NetworkParts& parts)
      : Stack(parts, {Rectifier(parts.options), Rectifier(parts.options), [&](int index, int inputs) {
                        const bool last = index == parts.options.hidden_layers();
                        return parts.options.mlp().initialization() == v1::MlpOptions::HE && !last
                                   ? std::sqrt(6.0 / inputs)
                                   : FanInBound(inputs);
                      }}) {
    if (options().mlp().initialization() == v1::MlpOptions::HE && !encoding().feature_roles().empty())
      StartAsDecoder(parts.shape.outputs);
    if (skip_layer() == 0) return;
    if (skip_layer() >= options().hidden_layers())
      throw std::invalid_argument(
          absl::StrCat("option skip_layer is ", skip_layer(), ", but must be below hidden_layers"));
    const double bound = layers_[skip_layer()].weight->matrix_bound;
    skip_ = &parts.parameters.Declare({.name = "skip.weight",
                                       .shape = {options().width(), encoding().outputs()},
                                       .initialize = Uniform(bound),
                                       .matrix_bound = bound});
  }

  std::string kinks() const override {
    std::string of_encoding = Stack::kinks();
    if (options().hidden_layers() == 0 || options().mlp().activation() != v1::MlpOptions::RELU) return of_encoding;
    return absl::StrCat("its ReLU layers are piecewise linear; fit it with activation=swish",
                        of_encoding.empty() ? "" : " and interpolation=b-spline");
  }

 private:
  int skip_layer() const { return options().mlp().skip_layer(); }

  void Append(Chain& chain, std::optional<int> level) const override {
    const int input = chain.last();
    Stack::Append(chain, level);
    if (skip_ == nullptr) return;
    // A layer that reads two sources side by side is the sum of two products.
    const int at = input + 1 + skip_layer();
    chain.layers[at].wiring = Wiring{.source = at - 1, .addend = at};
    chain.layers.insert(chain.layers.begin() + at, {.weight = skip_->value, .wiring = Wiring{input}});
  }

  static kernels::Activation Rectifier(const v1::NetworkOptions& options) {
    return {.kind = options.mlp().activation() == v1::MlpOptions::SWISH ? Kind::kSwish : Kind::kRelu, .scale = 8};
  }

  void StartAsDecoder(int outputs) {
    // For each input of the next layer, the component that it carries, if it is below `carried`.
    std::vector<int> roles = encoding().feature_roles();
    const int carried = options().hidden_layers() == 0 ? outputs : std::min(outputs, options().width());
    int inputs = encoding().outputs();
    for (int index = 0; index <= options().hidden_layers(); ++index) {
      const bool last = index == options().hidden_layers();
      const int units = last ? outputs : options().width();
      const float input_lift = index == 0 ? 0 : kLift;
      const double bound = std::sqrt(6.0 / inputs) * (last ? 0.02 : 1);

      layers_[index].weight->initialize = [=](const at::Tensor& weight, const at::Generator& generator) {
        weight.uniform_(-bound, bound, generator);
        const std::span<float> w = Elements(weight);
        for (int unit = 0; unit < units; ++unit) {
          for (int input = 0; input < inputs; ++input) {
            float& entry = w[unit * inputs + input];
            const bool carries = roles[input] < carried;
            if (last && carries) entry = Component(roles[input], unit, outputs);
            if (!last && unit < carried) entry = roles[input] == unit ? 1 : 0;
            if (!last && unit >= carried && index > 0 && carries) entry = 0;
          }
        }
      };
      layers_[index].bias->initialize = [=](const at::Tensor& bias, const at::Generator& generator) {
        if (!last) bias.uniform_(-0.1, 0.1, generator);
        for (int role = 0; role < carried; ++role) {
          if (!last) Elements(bias)[role] = kLift - input_lift;
          for (int unit = 0; last && unit < units; ++unit)
            Elements(bias)[unit] -= input_lift * Component(role, unit, outputs);
        }
      };

      inputs = units;
      roles.resize(units);
      std::iota(roles.begin(), roles.end(), 0);
    }
  }

  const Parameter* skip_ = nullptr;
};

}  // namespace

std::unique_ptr<Field> MakeMlp(NetworkParts parts) { return std::make_unique<Mlp>(parts); }

}  // namespace inr
