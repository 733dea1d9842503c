// SIREN (Sitzmann et al. 2020), with the paper's initialisation. Unlike in the authors' code, samples sit at pixel
// centres and the aspect ratio is kept: only the longest axis spans -1 to 1.
#include "server/networks/siren.h"

#include <cmath>
#include <utility>

#include "ATen/TensorOperators.h"
#include "ATen/ops/empty.h"
#include "absl/strings/str_cat.h"

namespace inr {
namespace {

class Siren final : public ChainField {
 public:
  Siren(const v1::NetworkOptions& options, std::unique_ptr<Encoding> encoding, const FieldShape& shape,
        Parameters& parameters)
      : options_(options),
        encoding_(std::move(encoding)),
        spans_(parameters.KeepConstant(at::empty({shape.dimensions()}))) {
    for (int axis = 0; axis < shape.dimensions(); ++axis)
      Elements(spans_)[axis] = 2.0 * shape.size[axis] / shape.longest_side();
    int inputs = encoding_->outputs();
    for (int index = 0; index <= options.hidden_layers(); ++index) {
      const int units = index == options.hidden_layers() ? shape.outputs : options.width();
      const double bound = index == 0 ? 1.0 / inputs : std::sqrt(6.0 / inputs) / options.siren().omega();
      layers_.emplace_back(absl::StrCat("layer.", index), inputs, units, Uniform(bound), Uniform(1 / std::sqrt(inputs)),
                           parameters);
      inputs = units;
    }
  }

 private:
  Chain chain(std::optional<int> /*level*/, const Backend& /*backend*/) const override {
    Chain chain{.grid = encoding_->tables()};
    for (const Affine& layer : layers_) {
      const auto omega =
          static_cast<float>(chain.layers.empty() ? options_.siren().first_omega() : options_.siren().omega());
      chain.layers.push_back(layer.With({.kind = kernels::Activation::Kind::kSine, .omega = omega}));
    }
    chain.layers.back().activation = {};
    if (!chain.grid) {
      // Centring and stretching the coordinates folds into the first layer.
      Layer& first = chain.layers.front();
      first.weight = first.weight * spans_;
      first.bias = first.bias - first.weight.sum(1) / 2;
    }
    return chain;
  }

  v1::NetworkOptions options_;
  std::unique_ptr<Encoding> encoding_;
  const at::Tensor& spans_;  // The length of each axis.
  std::vector<Affine> layers_;
};

}  // namespace

std::unique_ptr<Field> MakeSiren(const v1::NetworkOptions& options, std::unique_ptr<Encoding> encoding,
                                 const FieldShape& shape, Parameters& parameters) {
  return std::make_unique<Siren>(options, std::move(encoding), shape, parameters);
}

}  // namespace inr
