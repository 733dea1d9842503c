// Multiplicative filter networks (Fathony et al. 2021): a linear path that is multiplied by one filter after another.
#include <cmath>
#include <numbers>

#include "ATen/TensorOperators.h"
#include "ATen/ops/_standard_gamma.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/eye.h"
#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

class Mfn final : public Network {
 public:
  explicit Mfn(NetworkParts& parts) : Network(parts, /*fewest_layers=*/1) {
    const v1::MfnOptions& mfn = options().mfn();
    const int count = options().hidden_layers();
    const int width = options().width();
    const int inputs = encoding().outputs();
    const double bound = mfn.input_scale() / std::sqrt(count) * FanInBound(inputs);
    for (int index = 0; index < count; ++index) {
      const std::string name = absl::StrCat("filter.", index);
      const Parameter* gamma = nullptr;
      const Parameter* mu = nullptr;
      if (is_gabor()) {
        const auto draw = [shape = mfn.gamma_shape() / count](const at::Tensor& value, const at::Generator& generator) {
          value.copy_(at::_standard_gamma(value + shape, generator));
        };
        gamma = &parts.parameters.Declare({name + ".gamma", {width}, draw});
        mu = &parts.parameters.Declare({name + ".mu", {width, inputs}, Uniform(1)});
      }
      const auto frequencies = [=](const at::Tensor& value, const at::Generator& generator) {
        value.uniform_(-bound, bound, generator);
        if (gamma != nullptr) value.mul_(gamma->value.sqrt().unsqueeze(1));
      };
      filters_.push_back(
          {Affine(name, inputs, width, frequencies, Uniform(std::numbers::pi), parts.parameters), gamma, mu});
      filters_.back().sine.weight->role = Parameter::Role::kFirstWeight;
    }
    for (int index = 1; index <= count; ++index) {
      const bool last = index == count;
      layers_.emplace_back(absl::StrCat("layer.", index), width, last ? parts.shape.outputs : width,
                           FanInBound(width) * (last ? 1 : std::sqrt(mfn.weight_scale())), parts.parameters);
    }
  }

 private:
  struct Filter {
    Affine sine;
    const Parameter* gamma;
    const Parameter* mu;
  };

  bool is_gabor() const { return options().mfn().filter() == v1::MfnOptions::GABOR; }

  // The squares of (x + 1) / 2 and (x - 1) / 2. Both x and its square are linear in them, and so is every envelope's
  // exponent.
  Layer Squares() const {
    const at::Tensor half = at::eye(encoding().outputs(), filters_[0].mu->value.options()) / 2;
    return {half.repeat({2, 1}), at::cat({half.diagonal(), -half.diagonal()}), {Kind::kSquare}};
  }

  // exp(-gamma |x - mu|^2 / 2), from the squares.
  static Layer Envelope(const Filter& filter) {
    const at::Tensor& mu = filter.mu->value;
    const at::Tensor& gamma = filter.gamma->value;
    return {(at::cat({mu, -mu}, 1) - 1) * gamma.unsqueeze(1), (0.5 - mu * mu / 2).sum(1) * gamma, {Kind::kExponential}};
  }

  void Append(Chain& chain, std::optional<int> /*level*/) const override {
    const int features = chain.last();
    const int squares = is_gabor() ? chain.Add(Squares()) : Wiring::kNone;
    int path = Wiring::kNone;
    for (size_t index = 0; index < filters_.size(); ++index) {
      const int envelope = is_gabor() ? chain.Add(Envelope(filters_[index]), Wiring{squares}) : Wiring::kNone;
      const int filter =
          chain.Add(filters_[index].sine.With({Kind::kSine, 1}), Wiring{.source = features, .gate = envelope});
      path = index == 0 ? filter : chain.Add(layers_[index - 1].With({}), Wiring{.source = path, .gate = filter});
    }
    chain.Add(layers_.back().With({}));
  }

  std::vector<Filter> filters_;
  std::vector<Affine> layers_;
};

}  // namespace

std::unique_ptr<Field> MakeMfn(NetworkParts parts) { return std::make_unique<Mfn>(parts); }

}  // namespace inr
