// Where a coordinate falls in a grid, written once. Included as activations-inl.h is; needs Splat, Floor and Clamp.

// The cubic B-spline plus `curvature` times its second derivative, at distances `t` and 1 + `t` from a vertex.
INR_INLINE V CubicNear(const V& t, double curvature) {
  return Splat(2.0 / 3 - 2 * curvature) + t * (Splat(3 * curvature) + t * (t * Splat(0.5) - Splat(1)));
}
INR_INLINE V CubicFar(const V& one_minus_t, double curvature) {
  return one_minus_t * (Splat(curvature) + one_minus_t * one_minus_t * Splat(1.0 / 6));
}

// Sets the weights of the kTaps vertices around `coordinate`, and returns the index of the first. Indices may lie
// beyond the edges.
template <int kTaps>
INR_INLINE V LocateTaps(kernels::Interpolation interpolation, const V& coordinate, int resolution, V* weights) {
  const V position = Clamp(coordinate, 0, 1) * Splat(resolution) - Splat(0.5);
  const V below = Floor(position);
  const V t = position - below;
  const V s = Splat(1) - t;
  if constexpr (kTaps == 2) {
    weights[0] = s;
    weights[1] = t;
    return below;
  } else {
    // O-MOMS (Blu, Thevenaz and Unser 2001) has the least approximation error of all kernels with four taps.
    const double curvature = interpolation == kernels::Interpolation::kOMoms ? 1.0 / 42 : 0;
    weights[0] = CubicFar(s, curvature);
    weights[1] = CubicNear(t, curvature);
    weights[2] = CubicNear(s, curvature);
    weights[3] = CubicFar(t, curvature);
    return below - Splat(1);
  }
}
