#include "server/networks/field.h"

#include <utility>

#include "server/networks/mlp.h"
#include "server/networks/siren.h"

namespace inr {

NamedTensors ChainField::Evaluate(const FieldInput& input, const Backend& backend) const {
  return {{kValues, RunChain(chain(input.level, backend), input.position, backend)}};
}

Affine::Affine(const std::string& name, int inputs, int outputs, Parameter::Initializer initialize_weight,
               Parameter::Initializer initialize_bias, Parameters& parameters)
    : weight(&parameters.Declare({name + ".weight", {outputs, inputs}, std::move(initialize_weight)})),
      bias(&parameters.Declare({name + ".bias", {outputs}, std::move(initialize_bias)})) {}

std::unique_ptr<Field> MakeField(const v1::FitOptions& options, const FieldShape& shape, Parameters& parameters) {
  std::unique_ptr<Encoding> encoding = MakeEncoding(options.encoding(), shape, parameters);
  const v1::NetworkOptions& network = options.network();
  switch (network.kind_case()) {
    case v1::NetworkOptions::kMlp:
      return MakeMlp(network, std::move(encoding), shape, parameters);
    case v1::NetworkOptions::kSiren:
      return MakeSiren(network, std::move(encoding), shape, parameters);
    case v1::NetworkOptions::KIND_NOT_SET:
      break;
  }
  TORCH_CHECK(false, "the options name no network");
}

}  // namespace inr
