#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ATen/core/Tensor.h"
#include "inr/v1/network.pb.h"

#include "server/encodings/encoding.h"
#include "server/tensors/parameters.h"

namespace inr {

// Turns a whole signal into the latent vector that INCODE's harmonizer reads (Kazerouni et al. 2024). Its parameters
// are named "extractor.*", and only serve training.
class Extractor {
 public:
  virtual ~Extractor() = default;

  virtual int outputs() const = 0;
  // About how much memory Latent() and its backward pass take, beyond the parameters.
  virtual int64_t working_bytes() const = 0;

  // `observed` holds host floats from 0 to 1: channels x axes, slowest first. Keeps its thumbnail in `memory`, and
  // copies any `pretrained` weights into the parameters, which already have values. Throws std::invalid_argument,
  // naming the tensor, if they do not suit.
  void Start(const at::Tensor& observed, const NamedTensors& pretrained, c10::Device memory);

  // outputs() numbers, under autograd. Never waits for a GPU. An extractor that is not trained ran once, in Start.
  at::Tensor Latent() const { return trained_ ? Features(input_) : fixed_latent_; }

 protected:
  Extractor(const v1::IncodeOptions& options, const FieldShape& shape);

  // The thumbnail's samples per axis, slowest first.
  const std::vector<int64_t>& thumbnail_size() const { return thumbnail_size_; }
  Parameter* Declare(const std::string& name, std::vector<int64_t> shape, Parameter::Initializer initialize,
                     Parameters& parameters) const;

 private:
  // Called without autograd, and only with some tensors. Refuses them unless it is overridden.
  virtual void Load(const NamedTensors& pretrained);
  // From the thumbnail, channels x axes, to the input of Features. Runs once, on the host.
  virtual at::Tensor Prepare(const at::Tensor& thumbnail) const = 0;
  virtual at::Tensor Features(const at::Tensor& input) const = 0;

  bool trained_;
  std::vector<int64_t> thumbnail_size_;
  at::Tensor input_;
  at::Tensor fixed_latent_;
};

// Declares the extractor's parameters in `parameters`, which must outlive it. Throws std::invalid_argument if its kind
// does not suit the number of axes.
std::unique_ptr<Extractor> MakeExtractor(const v1::IncodeOptions& options, const FieldShape& shape,
                                         Parameters& parameters);

}  // namespace inr
