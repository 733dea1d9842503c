#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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
  std::optional<int> level;  // Of detail: an index into Field::bands(). Unset: the finest.
};

// What a field may look at before it trains.
struct FieldStart {
  // Returns the signal as the fit may see it, on the host: channels x its axes, slowest first, in floats from 0 to 1.
  std::function<at::Tensor()> observed;
  // The user's pretrained weights, on the host. They may come from anyone.
  NamedTensors pretrained;
  // Whether the stored parameters were taken from an earlier model.
  bool continued = false;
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
  // Making the Chain may cost as much as many points do, so keep it for as long as the parameters do not change.
  virtual std::optional<Chain> AsChain(std::optional<int> /*level*/, const Backend& /*backend*/) const {
    return std::nullopt;
  }
  // The Chain that a pointwise loss trains. It may give several estimates of the values, side by side.
  virtual std::optional<Chain> TrainingChain(const Backend& backend) const { return AsChain(std::nullopt, backend); }

  // For each level of detail, coarsest first: its highest frequency per axis, in cycles across the signal.
  virtual std::vector<std::vector<double>> bands() const { return {}; }
  // Why the field has no Laplacian, and which options give it one. Empty if it has one.
  virtual std::string kinks() const { return {}; }

  // The rest is for training.

  // Called once the parameters have their first values, and before a checkpoint is restored. Throws
  // std::invalid_argument for pretrained weights that do not suit.
  virtual void Start(const FieldStart& /*start*/, const Backend& /*backend*/) {}
  // Called before each step, with the share of the budget that is spent at its middle. Returns whether the step differs
  // from the last one in more than the parameters' values, so that a recording of that one is of no use.
  virtual bool BeforeStep(double /*progress*/, const Backend& /*backend*/) { return false; }
  // A scalar that training adds to the loss, or undefined. Called after TrainingChain or Evaluate.
  virtual at::Tensor Penalty() const { return {}; }
  // Called without autograd after each step, with the share of the budget that is spent. It may constrain the
  // parameters, or replace them with ones of another shape.
  virtual void AfterStep(double /*progress*/) {}
  // Called without autograd before the parameters are stored, to set those that follow from the others.
  virtual void BeforeStore() {}
};

// A field that is one Chain.
class ChainField : public Field {
 public:
  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const final;
  std::optional<Chain> AsChain(std::optional<int> level, const Backend& backend) const final {
    return chain(level, backend);
  }

 private:
  virtual Chain chain(std::optional<int> level, const Backend& backend) const = 0;
};

// Declares the field's parameters in `parameters`, which must outlive it. `options` are complete and in range. Throws
// std::invalid_argument if they contradict each other.
std::unique_ptr<Field> MakeField(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters);
// The same after any encoding, for every network but BANF, which makes its own.
std::unique_ptr<Field> MakeNetwork(const v1::NetworkOptions& options, const FieldShape& shape,
                                   std::unique_ptr<Encoding> encoding, Parameters& parameters);

}  // namespace inr
