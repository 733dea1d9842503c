// WIRE (Saragadam et al. 2023). Real and imaginary parts are separate parameters, so that Adam keeps moments for each,
// and a complex layer is a real block matrix on the real parts followed by the imaginary ones.
#include <algorithm>
#include <numbers>

#include "ATen/TensorOperators.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/zeros_like.h"
#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

class Wire final : public Network {
 public:
  explicit Wire(NetworkParts& parts) : Network(parts, /*fewest_layers=*/1) {
    const int width = std::max(1, static_cast<int>(options().width() / std::numbers::sqrt2));
    for (int index = 0; index <= options().hidden_layers(); ++index) {
      const int inputs = index == 0 ? encoding().outputs() : width;
      const int units = index == options().hidden_layers() ? parts.shape.outputs : width;
      const std::string name = absl::StrCat("layer.", index);
      real_.emplace_back(name, inputs, units, FanInBound(inputs), parts.parameters);
      if (index > 0) imaginary_.emplace_back(name + ".imaginary", inputs, units, FanInBound(inputs), parts.parameters);
    }
    real_.front().weight->role = Parameter::Role::kFirstWeight;
  }

 private:
  static kernels::Activation Gabor(double omega, double scale) {
    return {Kind::kComplexGabor, static_cast<float>(omega), static_cast<float>(scale)};
  }

  void Append(Chain& chain, std::optional<int> /*level*/) const override {
    const v1::WireOptions& wire = options().wire();
    const auto real_only = [](const Parameter* real) { return at::cat({real->value, at::zeros_like(real->value)}); };
    chain.Add({real_only(real_[0].weight), real_only(real_[0].bias), Gabor(wire.first_omega(), wire.first_scale())});
    for (size_t index = 1; index < real_.size(); ++index) {
      const Layer real = real_[index].With({});
      const Layer imaginary = imaginary_[index - 1].With({});
      const at::Tensor to_real = at::cat({real.weight, -imaginary.weight}, 1);
      if (index + 1 == real_.size()) {
        chain.Add({to_real, real.bias});
      } else {
        chain.Add({at::cat({to_real, at::cat({imaginary.weight, real.weight}, 1)}),
                   at::cat({real.bias, imaginary.bias}), Gabor(wire.omega(), wire.scale())});
      }
    }
  }

  std::vector<Affine> real_;
  std::vector<Affine> imaginary_;  // The first layer has none.
};

}  // namespace

std::unique_ptr<Field> MakeWire(NetworkParts parts) { return std::make_unique<Wire>(parts); }

}  // namespace inr
