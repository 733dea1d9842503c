#include "server/tensors/weights_file.h"

#include "server/base/status.h"
#include "server/tensors/guarded.h"
#include "server/tensors/safetensors.h"

namespace inr {

bool LooksLikeWeights(std::string_view file) {
  // The upper half of the header's 64-bit length, and the header's first byte.
  using namespace std::string_view_literals;
  return file.size() > 8 && file.substr(4).starts_with("\0\0\0\0{"sv);
}

absl::Status CheckWeightsFile(std::string_view file) {
  return Guarded([&]() -> absl::Status {
    INR_ASSIGN_OR_RETURN(const TensorFile weights, ReadSafetensors(file));
    return weights.tensors.empty() ? Invalid("the safetensors file holds no tensors") : absl::OkStatus();
  });
}

}  // namespace inr
