#include "server/networks/field.h"

#include "server/networks/banf.h"
#include "server/networks/network.h"

namespace inr {

NamedTensors ChainField::Evaluate(const FieldInput& input, const Backend& backend) const {
  return {{kValues, RunChain(chain(input.level, backend), input.position, backend)}};
}

std::unique_ptr<Field> MakeField(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters) {
  const auto make = [&](std::unique_ptr<Field> (*network)(NetworkParts)) {
    return network({options.network(), shape, MakeEncoding(options.encoding(), shape, parameters), parameters});
  };
  switch (options.network().kind_case()) {
    case v1::NetworkOptions::kMlp:
      return make(MakeMlp);
    case v1::NetworkOptions::kSiren:
      return make(MakeSiren);
    case v1::NetworkOptions::kFiner:
      return make(MakeFiner);
    case v1::NetworkOptions::kGauss:
      return make(MakeGauss);
    case v1::NetworkOptions::kWire:
      return make(MakeWire);
    case v1::NetworkOptions::kMfn:
      return make(MakeMfn);
    case v1::NetworkOptions::kBacon:
      return make(MakeBacon);
    case v1::NetworkOptions::kIncode:
      return make(MakeIncode);
    case v1::NetworkOptions::kTuner:
      return make(MakeTuner);
    case v1::NetworkOptions::kSmn:
      return make(MakeSmn);
    case v1::NetworkOptions::kBanf:
      return MakeBanf(options, shape, parameters);
    case v1::NetworkOptions::KIND_NOT_SET:
      break;
  }
  TORCH_CHECK(false, "the options name no network");
}

}  // namespace inr
