// Every activation, written once. Deliberately unguarded: a backend includes it inside its own namespace, after
// defining the value type V with + - * /, INR_INLINE, and Splat, Sin, Cos, Exp, Abs, WherePositive, and Held, which
// hides a value from automatic differentiation.
//
// An activation maps kArity pre-activations `z` to as many outputs `y`. With kArity 2, a layer's first and second
// halves are paired. Pullback turns the gradient `g` of `y` into that of `z`, in place.

struct Identity {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& /*constants*/, const V* z, V* y) { y[0] = z[0]; }
  static INR_INLINE void Pullback(const kernels::Activation& /*constants*/, const V* /*z*/, const V* /*y*/, V* /*g*/) {}
};

struct Relu {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& /*constants*/, const V* z, V* y) {
    y[0] = WherePositive(z[0], z[0]);
  }
  static INR_INLINE void Pullback(const kernels::Activation& /*constants*/, const V* z, const V* /*y*/, V* g) {
    g[0] = WherePositive(z[0], g[0]);
  }
};

struct Sigmoid {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& /*constants*/, const V* z, V* y) {
    // The exponent is never positive, so nothing overflows.
    const V positive = WherePositive(z[0], z[0]);
    const V of_positive = Exp(Splat(-1) * positive);
    const V of_negative = Exp(z[0] - positive);
    y[0] = of_negative / (of_negative + of_positive);
  }
  static INR_INLINE void Pullback(const kernels::Activation& /*constants*/, const V* /*z*/, const V* y, V* g) {
    g[0] = g[0] * y[0] * (Splat(1) - y[0]);
  }
};

// z sigmoid(scale z) (Ramachandran et al. 2017).
struct Swish {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    const V sharpened = Splat(constants.scale) * z[0];
    Sigmoid::Value(constants, &sharpened, y);
    y[0] = y[0] * z[0];
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* /*y*/, V* g) {
    const V sharpened = Splat(constants.scale) * z[0];
    V open;
    Sigmoid::Value(constants, &sharpened, &open);
    g[0] = g[0] * open * (Splat(1) + sharpened * (Splat(1) - open));
  }
};

struct Square {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& /*constants*/, const V* z, V* y) { y[0] = z[0] * z[0]; }
  static INR_INLINE void Pullback(const kernels::Activation& /*constants*/, const V* z, const V* /*y*/, V* g) {
    g[0] = g[0] * (z[0] + z[0]);
  }
};

struct Exponential {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& /*constants*/, const V* z, V* y) { y[0] = Exp(z[0]); }
  static INR_INLINE void Pullback(const kernels::Activation& /*constants*/, const V* /*z*/, const V* y, V* g) {
    g[0] = g[0] * y[0];
  }
};

// SIREN (Sitzmann et al. 2020): sin(omega z).
struct Sine {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    y[0] = Sin(Splat(constants.omega) * z[0]);
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* /*y*/, V* g) {
    g[0] = g[0] * Splat(constants.omega) * Cos(Splat(constants.omega) * z[0]);
  }
};

// SMN's self-mask: sin(omega z)^2.
struct SquaredSine {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    const V sine = Sin(Splat(constants.omega) * z[0]);
    y[0] = sine * sine;
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* /*y*/, V* g) {
    g[0] = g[0] * Splat(constants.omega) * Sin(Splat(2 * constants.omega) * z[0]);
  }
};

// FINER (Liu et al. 2024): sin(omega (|z| + 1) z). Training holds the factor |z| + 1 constant.
struct VariableSine {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    const V factor = Abs(z[0]) + Splat(1);
    y[0] = Sin(Splat(constants.omega) * (constants.training ? Held(factor) : factor) * z[0]);
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* /*y*/, V* g) {
    const auto omega = Splat(constants.omega);
    const V slope = Abs(z[0]) * Splat(constants.training ? 1 : 2) + Splat(1);
    g[0] = g[0] * omega * slope * Cos(omega * (Abs(z[0]) + Splat(1)) * z[0]);
  }
};

// exp(-(scale z)^2) (Ramasinghe and Lucey 2022).
struct Gaussian {
  static constexpr int kArity = 1;
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    y[0] = Exp(Splat(-constants.scale * constants.scale) * z[0] * z[0]);
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* y, V* g) {
    g[0] = g[0] * y[0] * z[0] * Splat(-2 * constants.scale * constants.scale);
  }
};

// WIRE (Saragadam et al. 2023): exp(i omega z - |scale z|^2), on the real and imaginary parts of z.
struct ComplexGabor {
  static constexpr int kArity = kernels::Activation{kernels::Activation::Kind::kComplexGabor}.arity();
  static INR_INLINE void Value(const kernels::Activation& constants, const V* z, V* y) {
    const auto omega = Splat(constants.omega);
    const V envelope = Exp(Splat(-constants.scale * constants.scale) * (z[0] * z[0] + z[1] * z[1]) - omega * z[1]);
    y[0] = envelope * Cos(omega * z[0]);
    y[1] = envelope * Sin(omega * z[0]);
  }
  static INR_INLINE void Pullback(const kernels::Activation& constants, const V* z, const V* y, V* g) {
    const auto omega = Splat(constants.omega);
    const auto decay = Splat(-2 * constants.scale * constants.scale);
    const V of_log_envelope = g[0] * y[0] + g[1] * y[1];
    const V of_phase = g[1] * y[0] - g[0] * y[1];
    g[0] = of_log_envelope * decay * z[0] + of_phase * omega;
    g[1] = of_log_envelope * (decay * z[1] - omega);
  }
};

// Calls `visitor` with an instance of the formula for `kind`.
template <typename Visitor>
INR_INLINE void VisitActivation(kernels::Activation::Kind kind, const Visitor& visitor) {
  switch (kind) {
    case kernels::Activation::Kind::kIdentity:
      return visitor(Identity{});
    case kernels::Activation::Kind::kRelu:
      return visitor(Relu{});
    case kernels::Activation::Kind::kSwish:
      return visitor(Swish{});
    case kernels::Activation::Kind::kSigmoid:
      return visitor(Sigmoid{});
    case kernels::Activation::Kind::kSquare:
      return visitor(Square{});
    case kernels::Activation::Kind::kExponential:
      return visitor(Exponential{});
    case kernels::Activation::Kind::kSine:
      return visitor(Sine{});
    case kernels::Activation::Kind::kSquaredSine:
      return visitor(SquaredSine{});
    case kernels::Activation::Kind::kVariableSine:
      return visitor(VariableSine{});
    case kernels::Activation::Kind::kGaussian:
      return visitor(Gaussian{});
    case kernels::Activation::Kind::kComplexGabor:
      return visitor(ComplexGabor{});
  }
}
