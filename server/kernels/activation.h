#pragma once

#include <cstdint>

namespace inr::kernels {

// What follows a layer's affine map. math/activations-inl.h has the formulas.
struct Activation {
  enum class Kind : uint8_t {
    kIdentity,
    kRelu,
    kSwish,
    kSigmoid,
    kSquare,
    kExponential,
    kSine,
    kSquaredSine,
    kVariableSine,
    kGaussian,
    kComplexGabor,
  };
  Kind kind = Kind::kIdentity;
  float omega = 0;  // Frequency.
  float scale = 0;  // Inverse width of an envelope or a corner.
  // Whether the slope is the one that a method trains with, where that is not the derivative.
  bool training = false;

  // How many units it maps at a time.
  constexpr int arity() const { return kind == Kind::kComplexGabor ? 2 : 1; }
};

}  // namespace inr::kernels
