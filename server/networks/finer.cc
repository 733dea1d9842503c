// FINER (Liu et al. 2024): a SIREN whose sines speed up away from zero, so that the first biases choose the
// frequencies.
#include "server/networks/network.h"

namespace inr {
namespace {

class Finer final : public Stack {
 public:
  Finer(NetworkParts& parts, const v1::FinerOptions& finer)
      : Stack(parts, {{Kind::kVariableSine, static_cast<float>(finer.first_omega())},
                      {Kind::kVariableSine, static_cast<float>(finer.omega())},
                      [&](int index, int inputs) { return SirenBound(index, inputs, finer.omega()); }}) {
    layers_.front().bias->initialize = Uniform(finer.first_bias());
  }
};

}  // namespace

std::unique_ptr<Field> MakeFiner(NetworkParts parts) { return std::make_unique<Finer>(parts, parts.options.finer()); }

}  // namespace inr
