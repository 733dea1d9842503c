#include "server/networks/field.h"

#include "server/networks/banf.h"
#include "server/networks/network.h"

namespace inr {

NamedTensors ChainField::Evaluate(const FieldInput& input, const Backend& backend) const {
  return {{kValues, RunChain(chain(input.level, backend), input.position, backend)}};
}

std::unique_ptr<Field> MakeField(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters) {
  if (options.network().has_banf()) return MakeBanf(options, shape, parameters);
  return MakeNetwork(options.network(), shape, MakeEncoding(options.encoding(), shape, parameters), parameters);
}

std::unique_ptr<Field> MakeNetwork(const v1::NetworkOptions& options, const FieldShape& shape,
                                   std::unique_ptr<Encoding> encoding, Parameters& parameters) {
  const auto make = [&](std::unique_ptr<Field> (*network)(NetworkParts)) {
    return network({options, shape, std::move(encoding), parameters});
  };
  switch (options.kind_case()) {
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
    case v1::NetworkOptions::KIND_NOT_SET:
      break;
  }
  TORCH_CHECK(false, "the options name no network");
}

}  // namespace inr
