#include "server/networks/network.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "ATen/TensorOperators.h"
#include "ATen/ops/empty.h"
#include "absl/strings/str_cat.h"

namespace inr {

Network::Network(NetworkParts& parts, int fewest_layers)
    : options_(parts.options),
      encoding_(std::move(parts.encoding)),
      spans_(parts.parameters.KeepConstant(at::empty({parts.shape.dimensions()}))) {
  if (options_.hidden_layers() < fewest_layers) {
    throw std::invalid_argument(absl::StrCat("option hidden_layers is ", options_.hidden_layers(),
                                             ", but this network needs at least ", fewest_layers));
  }
  spans_.fill_(options_.coordinates() == v1::NetworkOptions::POSITIVE ? 1 : 2);
  for (int axis = 0; axis < parts.shape.dimensions() && options_.coordinates() == v1::NetworkOptions::ISOTROPIC; ++axis)
    Elements(spans_)[axis] = 2.0 * parts.shape.size[axis] / parts.shape.longest_side();
}

Chain Network::chain(std::optional<int> level, const Backend& /*backend*/) const {
  return Assemble([&](Chain& chain) { Append(chain, level); });
}

Chain Network::Assemble(absl::FunctionRef<void(Chain&)> append) const {
  Chain chain{.grid = encoding_->tables()};
  if (const std::optional<Sinusoids> sinusoids = encoding_->sinusoids()) {
    const int waves = chain.Add({sinusoids->frequencies, sinusoids->phases, {Kind::kSine, 1}});
    if (sinusoids->linear.defined()) chain.Add({sinusoids->linear}, Wiring{.source = Wiring::kInput, .addend = waves});
  }
  append(chain);

  // Centring and stretching the coordinates folds into the layers that read them.
  const bool stretches = !chain.grid && options_.coordinates() != v1::NetworkOptions::POSITIVE;
  for (int index = 0; stretches && index <= chain.last(); ++index) {
    Layer& layer = chain.layers[index];
    if (layer.WiringAt(index).source != Wiring::kInput) continue;
    layer.weight = layer.weight * spans_;
    layer.bias = layer.bias.defined() ? layer.bias.sub(layer.weight.sum(1), 0.5) : layer.weight.sum(1) * -0.5;
  }

  if (options_.output() == v1::NetworkOptions::CENTRED) return chain;
  if (options_.output() == v1::NetworkOptions::SIGMOID) chain.layers.back().activation = {Kind::kSigmoid};
  const bool is_signed = options_.output() == v1::NetworkOptions::SIGNED;
  const at::Tensor& like = chain.layers.back().weight;
  chain.Add(
      {like.new_full({chain.outputs()}, is_signed ? 0.5 : 1), like.new_full({chain.outputs()}, is_signed ? 0 : -0.5)});
  return chain;
}

double FanInBound(int64_t inputs) { return 1 / std::sqrt(inputs); }

Affine::Affine(const std::string& name, int inputs, int outputs, Parameter::Initializer initialize_weight,
               Parameter::Initializer initialize_bias, Parameters& parameters)
    : weight(&parameters.Declare({name + ".weight", {outputs, inputs}, std::move(initialize_weight)})),
      bias(&parameters.Declare({name + ".bias", {outputs}, std::move(initialize_bias)})) {
  bias->role = Parameter::Role::kBias;
}

Affine::Affine(const std::string& name, int inputs, int outputs, double bound, Parameters& parameters)
    : Affine(name, inputs, outputs, Uniform(bound), Uniform(FanInBound(inputs)), parameters) {
  weight->matrix_bound = bound;
}

Stack::Stack(NetworkParts& parts, const Rule& rule) : Network(parts), first_(rule.first), later_(rule.later) {
  int inputs = encoding().outputs();
  for (int index = 0; index <= options().hidden_layers(); ++index) {
    const int units = index == options().hidden_layers() ? parts.shape.outputs : options().width();
    layers_.emplace_back(absl::StrCat("layer.", index), inputs, units, rule.bound(index, inputs), parts.parameters);
    inputs = units;
  }
  layers_.front().weight->role = Parameter::Role::kFirstWeight;
}

void Stack::Append(Chain& chain, std::optional<int> /*level*/) const {
  for (const Affine& layer : layers_) {
    kernels::Activation activation = &layer == &layers_.front() ? first_ : later_;
    activation.training = layer.weight->value.requires_grad();
    chain.Add(layer.With(activation));
  }
  chain.layers.back().activation = {};
}

double SirenBound(int index, int inputs, double omega) {
  return index == 0 ? 1.0 / inputs : std::sqrt(6.0 / inputs) / omega;
}

}  // namespace inr
