// Part of scalar.h. Each function handles one ray.

// Calls `visit` with each of a ray's samples, its weight, and the share of light that passes it.
template <typename Visit>
INR_INLINE void WalkRay(const RayBatch& batch, int64_t ray, const Visit& visit) {
  float transmittance = 1;
  for (int64_t sample = batch.first[ray]; sample < batch.first[ray + 1]; ++sample) {
    const float weight = transmittance * -std::expm1(-batch.depth[sample]);
    transmittance -= weight;
    visit(sample, weight, transmittance);
  }
}

INR_INLINE void BlendRay(const RayBatch& batch, int64_t ray, float* blended) {
  const int channels = batch.channels;
  float* sum = blended + ray * channels;
  for (int c = 0; c < channels; ++c) sum[c] = 0;
  WalkRay(batch, ray, [&](int64_t sample, float weight, float /*transmittance*/) {
    for (int c = 0; c < channels; ++c) sum[c] += weight * batch.values[sample * channels + c];
  });
}

// More depth at a sample adds its own values by the light that passes it, and dims all that lies behind.
INR_INLINE void PullBackRay(const RayBatch& batch, int64_t ray, const float* blended_gradient, float* depth_gradient,
                            float* values_gradient) {
  const int channels = batch.channels;
  const float* gradient = blended_gradient + ray * channels;
  float so_far = 0;
  WalkRay(batch, ray, [&](int64_t sample, float weight, float transmittance) {
    float gain = 0;
    for (int c = 0; c < channels; ++c) {
      gain += gradient[c] * batch.values[sample * channels + c];
      values_gradient[sample * channels + c] = gradient[c] * weight;
    }
    so_far += weight * gain;
    depth_gradient[sample] = transmittance * gain + so_far;
  });
  for (int64_t sample = batch.first[ray]; sample < batch.first[ray + 1]; ++sample) depth_gradient[sample] -= so_far;
}
