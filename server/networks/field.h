#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ATen/core/Tensor.h"
#include "inr/v1/options.pb.h"

#include "server/encodings/encoding.h"
#include "server/networks/chain.h"
#include "server/tensors/backend.h"
#include "server/tensors/parameters.h"

namespace inr {

// Where a field is asked. A field ignores what it has no use for.
struct FieldInput {
  at::Tensor position;       // N x d, from 0 to 1.
  at::Tensor direction;      // N x 3 unit vectors, or undefined.
  at::Tensor footprint;      // N radii in the units of `position`, or undefined.
  std::optional<int> level;  // Of detail. Unset: the finest.
};

// A function of position, with its parameters held elsewhere. The const calls are thread-safe.
class Field {
 public:
  // The output that a sampled signal's channels are in: N x channels, scaled to about -1/2 to 1/2.
  static constexpr char kValues[] = "values";

  virtual ~Field() = default;

  // Named outputs with one row per point, under autograd.
  virtual NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const = 0;

  // The field as a Chain from position to values, if it is no more than that. Training and queries are then faster.
  virtual std::optional<Chain> AsChain() const { return std::nullopt; }

  // A scalar that training adds to the loss, or undefined.
  virtual at::Tensor Penalty() const { return {}; }

  // Called without autograd after each training step, with the share of the budget that is spent. It may constrain
  // the parameters, or replace them with ones of another shape.
  virtual void AfterStep(double /*progress*/) {}
};

// A field that is one Chain.
class ChainField : public Field {
 public:
  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const final;
  std::optional<Chain> AsChain() const final { return chain(); }

 private:
  virtual Chain chain() const = 0;
};

// The parameters of one affine map.
struct Affine {
  // Declares "`name`.weight" and "`name`.bias".
  Affine(const std::string& name, int inputs, int outputs, Parameter::Initializer initialize_weight,
         Parameter::Initializer initialize_bias, Parameters& parameters);

  Layer With(kernels::Activation activation) const { return {weight->value, bias->value, activation}; }

  const Parameter* weight;
  const Parameter* bias;
};

// Declares the field's parameters in `parameters`, which must outlive it. `options` are complete and valid.
std::unique_ptr<Field> MakeField(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters);

}  // namespace inr
