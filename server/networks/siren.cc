// SIREN (Sitzmann et al. 2020).
#include "server/networks/network.h"

namespace inr {

std::unique_ptr<Field> MakeSiren(NetworkParts parts) {
  using enum kernels::Activation::Kind;
  const v1::SirenOptions& siren = parts.options.siren();
  return std::make_unique<Stack>(
      parts, Stack::Rule{{kSine, static_cast<float>(siren.first_omega())},
                         {kSine, static_cast<float>(siren.omega())},
                         [&](int index, int inputs) { return SirenBound(index, inputs, siren.omega()); }});
}

}  // namespace inr
