#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ATen/core/Tensor.h"
#include "inr/v1/options.pb.h"

#include "server/kernels/grid.h"
#include "server/tensors/parameters.h"

namespace inr {

// What a field maps from and to.
struct FieldShape {
  // Samples per axis of the signal, x first. Resolutions and frequencies keep these proportions.
  std::vector<int64_t> size;
  int outputs;
  // Of what FieldStart::observed returns, if that is not the signal itself.
  std::vector<int64_t> observed_size = {};

  int dimensions() const { return static_cast<int>(size.size()); }
  int64_t longest_side() const;
};

// The operands of the Encode operation: a layout, and one table of entries x features per level.
struct GridTables {
  kernels::Grid layout;
  std::vector<at::Tensor> tables;
};

// The plain form of Encode, from N x d positions to N x outputs. The fused form is a Chain with no layers.
at::Tensor EncodePlain(const GridTables& grid, const at::Tensor& positions);

// The features sin(frequencies x + phases) + linear x, of the network's coordinates x.
struct Sinusoids {
  at::Tensor frequencies;  // outputs x d, in radians.
  at::Tensor phases;
  at::Tensor linear;  // outputs x d, or undefined.
};

// Turns positions into a network's input.
class Encoding {
 public:
  explicit Encoding(int outputs) : outputs_(outputs) {}
  virtual ~Encoding() = default;

  int outputs() const { return outputs_; }
  // What a Chain puts before the network: one of these, or neither.
  virtual std::optional<GridTables> tables() const { return std::nullopt; }
  virtual std::optional<Sinusoids> sinusoids() const { return std::nullopt; }
  virtual bool is_identity() const { return false; }
  // As Field::kinks.
  virtual std::string kinks() const { return {}; }
  // For learned features, each one's index within its vertex. Features with equal indices describe the same thing at
  // different scales, which a network may use to start well. Empty if the features are not learned.
  virtual std::vector<int> feature_roles() const { return {}; }

 private:
  int outputs_;
};

// `options` are complete and valid.
std::unique_ptr<Encoding> MakeEncoding(const v1::EncodingOptions& options, const FieldShape& shape,
                                       Parameters& parameters);

}  // namespace inr
