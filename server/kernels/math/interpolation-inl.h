// Where a coordinate falls in a grid, written once. Included as activations-inl.h is; needs Splat, Floor and Clamp.

// O-MOMS (Blu, Thevenaz and Unser 2001) has the least approximation error of all kernels with four taps.
inline constexpr double kOMomsCurvature = 1.0 / 42;

// The weights of the cubic B-spline plus `curvature` times its second derivative, at `t` past a vertex and `s` before
// the next.
INR_INLINE void CubicWeights(const V& t, const V& s, double curvature, V* weights) {
  weights[0] = s * (Splat(curvature) + s * s * Splat(1.0 / 6));
  weights[1] = Splat(2.0 / 3 - 2 * curvature) + t * (Splat(3 * curvature) + t * (t * Splat(0.5) - Splat(1)));
  weights[2] = Splat(2.0 / 3 - 2 * curvature) + s * (Splat(3 * curvature) + s * (s * Splat(0.5) - Splat(1)));
  weights[3] = t * (Splat(curvature) + t * t * Splat(1.0 / 6));
}

// Sets the weights of the kTaps vertices around `coordinate`, and returns the index of the first. Indices may lie
// beyond the edges.
template <int kTaps>
INR_INLINE V LocateTaps(kernels::Interpolation interpolation, const V& coordinate, int resolution, V* weights) {
  const V position = Clamp(coordinate, 0, 1) * Splat(resolution) - Splat(0.5);
  V below = Floor(position);
  const V t = position - below;
  const V s = Splat(1) - t;
  if constexpr (kTaps == 2) {
    weights[0] = s;
    weights[1] = t;
    return below;
  } else {
    if (interpolation == kernels::Interpolation::kOMoms) {
      CubicWeights(t, s, kOMomsCurvature, weights);
    } else {
      CubicWeights(t, s, 0, weights);
    }
    return below - Splat(1);
  }
}

// Replaces LocateTaps' weights with their derivatives by the coordinate, which is from 0 to 1.
template <int kTaps>
INR_INLINE void DifferentiateTaps(kernels::Interpolation interpolation, const V& coordinate, int resolution,
                                  V* weights) {
  const V position = coordinate * Splat(resolution) - Splat(0.5);
  const V t = position - Floor(position);
  const V s = Splat(1) - t;
  if constexpr (kTaps == 2) {
    weights[1] = (s + t) * Splat(resolution);
    weights[0] = weights[1] * Splat(-1);
  } else {
    const double curvature = interpolation == kernels::Interpolation::kOMoms ? kOMomsCurvature : 0;
    weights[0] = (Splat(curvature) + s * s * Splat(0.5)) * Splat(-resolution);
    weights[1] = (Splat(3 * curvature) + t * (t * Splat(1.5) - Splat(2))) * Splat(resolution);
    weights[2] = (Splat(3 * curvature) + s * (s * Splat(1.5) - Splat(2))) * Splat(-resolution);
    weights[3] = (Splat(curvature) + t * t * Splat(0.5)) * Splat(resolution);
  }
}
