// Gaussian activations (Ramasinghe and Lucey 2022), as INCODE's code has them: the scale is squared too.
#include "server/networks/network.h"

namespace inr {

std::unique_ptr<Field> MakeGauss(NetworkParts parts) {
  using enum kernels::Activation::Kind;
  const v1::GaussOptions& gauss = parts.options.gauss();
  return std::make_unique<Stack>(parts,
                                 Stack::Rule{{.kind = kGaussian, .scale = static_cast<float>(gauss.first_scale())},
                                             {.kind = kGaussian, .scale = static_cast<float>(gauss.scale())},
                                             [](int /*index*/, int inputs) { return FanInBound(inputs); }});
}

}  // namespace inr
