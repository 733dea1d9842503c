// Included as activations-inl.h is. Also needs Max, Sqrt and CopySign.

// `peak` is the greatest mean square so far for AMSGrad (Reddi et al. 2018), and otherwise zero.
INR_INLINE void AdamFormula(const kernels::AdamStep& step, float threshold, const V& gradient, V& value, V& mean,
                            V& mean_square, V& peak) {
  // Moments that get no gradient would decay into denormal numbers, which are slow.
  const auto tiny = Splat(1e-34);
  mean = Splat(step.beta1) * mean + Splat(1 - step.beta1) * gradient;
  mean = WherePositive(Abs(mean) - tiny, mean);
  mean_square = Splat(step.beta2) * mean_square + (Splat(1 - step.beta2) * gradient * gradient + tiny);
  peak = Max(peak, mean_square);
  const V moved = value - Splat(step.rate) * mean / (Sqrt(peak) + Splat(step.epsilon));

  const V shrunk = Abs(moved) - Splat(step.shrinkage);
  const V weight = (step.zeros_fixed ? Abs(value) : shrunk) * Splat(step.importance);
  const V kept = WherePositive(weight - Splat(step.pruned ? threshold : 0), WherePositive(shrunk, shrunk));
  value = CopySign(kept, moved);
}
