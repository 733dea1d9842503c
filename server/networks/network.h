// What the networks have in common.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "server/networks/field.h"

namespace inr {

// What a network is made from. It keeps none of the references.
struct NetworkParts {
  const v1::NetworkOptions& options;
  const FieldShape& shape;
  std::unique_ptr<Encoding> encoding;
  Parameters& parameters;
};

// An encoding and layers. It maps positions to the coordinates, and the output to the values, that its options name.
class Network : public ChainField {
 public:
  std::string kinks() const override { return encoding_->kinks(); }

 protected:
  using Kind = kernels::Activation::Kind;

  // Takes the encoding. Throws std::invalid_argument if there are fewer than `fewest_layers` hidden layers.
  explicit Network(NetworkParts& parts, int fewest_layers = 0);

  const v1::NetworkOptions& options() const { return options_; }
  const Encoding& encoding() const { return *encoding_; }
  // The length of each axis in the network's coordinates.
  const at::Tensor& spans() const { return spans_; }

  // The encoding, then what `append` adds to it, between the two mappings.
  Chain Assemble(absl::FunctionRef<void(Chain&)> append) const;

 private:
  // Adds layers that read chain.last(), and of which the last is linear.
  virtual void Append(Chain& chain, std::optional<int> level) const = 0;
  Chain chain(std::optional<int> level, const Backend& backend) const final;

  v1::NetworkOptions options_;
  std::unique_ptr<Encoding> encoding_;
  const at::Tensor& spans_;
};

// LibTorch's default bound for a layer's first weights and biases.
double FanInBound(int64_t inputs);

// The parameters of one affine map.
struct Affine {
  // Declares "`name`.weight" and "`name`.bias".
  Affine(const std::string& name, int inputs, int outputs, Parameter::Initializer initialize_weight,
         Parameter::Initializer initialize_bias, Parameters& parameters);
  // With weights uniform within `bound`, and LibTorch's default biases.
  Affine(const std::string& name, int inputs, int outputs, double bound, Parameters& parameters);

  Layer With(kernels::Activation activation) const { return {weight->value, bias->value, activation}; }

  Parameter* weight;
  Parameter* bias;
};

// A network whose layers each read the one before: "layer.0" to the linear "layer.`hidden_layers`".
class Stack : public Network {
 public:
  struct Rule {
    kernels::Activation first;
    kernels::Activation later;
    // The bound of a layer's first weights.
    absl::FunctionRef<double(int index, int inputs)> bound;
  };
  Stack(NetworkParts& parts, const Rule& rule);

 protected:
  void Append(Chain& chain, std::optional<int> level) const override;

  std::vector<Affine> layers_;

 private:
  kernels::Activation first_;
  kernels::Activation later_;
};

// SIREN's bounds, for later layers with the frequency factor `omega`.
double SirenBound(int index, int inputs, double omega);

// One for each kind of NetworkOptions, each in the file of its name.
std::unique_ptr<Field> MakeMlp(NetworkParts parts);
std::unique_ptr<Field> MakeSiren(NetworkParts parts);
std::unique_ptr<Field> MakeFiner(NetworkParts parts);
std::unique_ptr<Field> MakeGauss(NetworkParts parts);
std::unique_ptr<Field> MakeWire(NetworkParts parts);
std::unique_ptr<Field> MakeMfn(NetworkParts parts);
std::unique_ptr<Field> MakeBacon(NetworkParts parts);
std::unique_ptr<Field> MakeIncode(NetworkParts parts);
std::unique_ptr<Field> MakeTuner(NetworkParts parts);
std::unique_ptr<Field> MakeSmn(NetworkParts parts);

}  // namespace inr
