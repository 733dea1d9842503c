#pragma once

#include <cstdint>

namespace inr::kernels {

// What follows a layer's affine map. math/activations-inl.h has the formulas.
struct Activation {
  enum class Kind : uint8_t { kIdentity, kRelu, kSigmoid, kSine, kComplexGabor };
  Kind kind = Kind::kIdentity;
  float omega = 0;  // Frequency.
  float scale = 0;  // Inverse width of an envelope.
};

}  // namespace inr::kernels
