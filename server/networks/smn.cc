// SMN, as in the authors' code: no biases, gains in the forward pass, and an output that reads the last two layers.
//
//   z0 = sum of a_k sin(omega_k gain W0 x)
//   m1 = sin(g M1 z0)     m2 = relu(g M2 m1)
//   z1 = sin(g W1 (z0 + m1)) m2
//   z2 = sin(g W2 z1)^2
//   y  = g' Wo [z1; z2]
//
// The code has no deeper form. Here each further layer repeats z1, with the next mask of the row.
#include <algorithm>
#include <cmath>

#include "ATen/TensorOperators.h"
#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

class Smn final : public Network {
 public:
  explicit Smn(NetworkParts& parts) : Network(parts, /*fewest_layers=*/3) {
    const int width = options().width();
    const auto declare = [&](const std::string& name, int rows, int columns, double bound) {
      return &parts.parameters.Declare(
          {.name = name + ".weight", .shape = {rows, columns}, .initialize = Uniform(bound), .matrix_bound = bound});
    };
    oscillator_ = declare("layer.0", width, encoding().outputs(), 3 * FanInBound(encoding().outputs()));
    oscillator_->role = Parameter::Role::kFirstWeight;
    if (smn().with_phases()) {
      phases_ = &parts.parameters.Declare(
          {.name = "layer.0.bias", .shape = {width}, .initialize = Uniform(1), .role = Parameter::Role::kBias});
    }
    const auto amplitudes = [this](const at::Tensor& value, const at::Generator&) {
      const double all[] = {smn().high_amplitude(), smn().middle_amplitude(), smn().low_amplitude()};
      std::copy_n(all, smn().sines(), Elements(value).begin());
    };
    amplitudes_ = &parts.parameters.Declare({.name = "amplitudes",
                                             .shape = {smn().sines()},
                                             .initialize = amplitudes,
                                             .trained = smn().learn_amplitudes()});
    for (int index = 1; index < options().hidden_layers(); ++index) {
      masks_.push_back(declare(absl::StrCat("mask.", index), width, width, 1));
      filters_.push_back(declare(absl::StrCat("layer.", index), width, width, 1));
    }
    output_ = declare(absl::StrCat("layer.", options().hidden_layers()), parts.shape.outputs, 2 * width, 1);
  }

  std::string kinks() const override {
    return smn().mask() == v1::SmnOptions::RELU ? "its masks are ReLUs; fit it with mask=sine" : Network::kinks();
  }

 private:
  const v1::SmnOptions& smn() const { return options().smn(); }

  void Append(Chain& chain, std::optional<int> /*level*/) const override {
    const int width = options().width();
    const auto gain = static_cast<float>(std::sqrt(6.0 / width));
    const kernels::Activation sine{Kind::kSine, gain};
    const auto sum = [&](int a, int b) {
      return chain.Add({output_->value.new_ones({width})}, Wiring{.source = a, .addend = b});
    };

    const int features = chain.last();
    const double omegas[] = {smn().high_omega(), smn().middle_omega(), smn().low_omega()};
    int mixture = Wiring::kNone;
    for (int k = 0; k < smn().sines(); ++k) {
      const int wave = chain.Add({oscillator_->value,
                                  phases_ == nullptr ? at::Tensor() : phases_->value,
                                  {Kind::kSine, static_cast<float>(smn().input_gain() * omegas[k])}},
                                 Wiring{features});
      mixture = chain.Add({amplitudes_->value[k].expand({width})}, Wiring{.source = wave, .addend = mixture});
    }

    int mask = chain.Add({masks_[0]->value, {}, sine});
    int filtered = sum(mask, mixture);
    for (size_t index = 1; index < masks_.size(); ++index) {
      const at::Tensor& weight = masks_[index]->value;
      mask = chain.Add(
          smn().mask() == v1::SmnOptions::SINE ? Layer{weight, {}, sine} : Layer{weight * gain, {}, {Kind::kRelu}},
          Wiring{mask});
      const bool multiplies = smn().modulation() == v1::SmnOptions::PRODUCT;
      filtered = chain.Add({filters_[index - 1]->value, {}, sine},
                           Wiring{.source = filtered, .gate = multiplies ? mask : Wiring::kNone});
      if (!multiplies) filtered = sum(filtered, mask);
    }

    const std::vector<at::Tensor> halves = (output_->value * std::sqrt(3.0 / width)).chunk(2, 1);
    const int partial = chain.Add({halves[0]});
    const int last = chain.Add(
        {filters_.back()->value, {}, {smn().self_mask() ? Kind::kSquaredSine : Kind::kSine, gain}}, Wiring{filtered});
    chain.Add({halves[1]}, Wiring{.source = last, .addend = partial});
  }

  Parameter* oscillator_;
  const Parameter* phases_ = nullptr;
  const Parameter* amplitudes_;
  std::vector<const Parameter*> masks_;
  std::vector<const Parameter*> filters_;
  const Parameter* output_;
};

}  // namespace

std::unique_ptr<Field> MakeSmn(NetworkParts parts) { return std::make_unique<Smn>(parts); }

}  // namespace inr
