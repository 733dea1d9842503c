#include "server/kernels/composite.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked_size.h"

namespace inr::kernels {
namespace {

void ForEachRay(const RayBatch& batch, Compute compute, absl::FunctionRef<void(int64_t)> body) {
  constexpr int64_t kRaysPerTask = 128;
  compute.ParallelFor(CeilDiv(batch.rays, kRaysPerTask), [&](int64_t task) {
    for (int64_t ray = task * kRaysPerTask; ray < std::min(batch.rays, (task + 1) * kRaysPerTask); ++ray) body(ray);
  });
}

// Calls `visit` with each of a ray's samples, its weight, and the share of light that passes it.
template <typename Visit>
void WalkRay(const RayBatch& batch, int64_t ray, const Visit& visit) {
  float transmittance = 1;
  for (int64_t sample = batch.first[ray]; sample < batch.first[ray + 1]; ++sample) {
    const float weight = transmittance * -std::expm1(-batch.depth[sample]);
    transmittance -= weight;
    visit(sample, weight, transmittance);
  }
}

}  // namespace

void CompositeForward(const RayBatch& batch, float* blended, Compute compute) {
  const int channels = batch.channels;
  ForEachRay(batch, compute, [&](int64_t ray) {
    float* sum = blended + ray * channels;
    std::fill_n(sum, channels, 0.0F);
    WalkRay(batch, ray, [&](int64_t sample, float weight, float /*transmittance*/) {
      for (int c = 0; c < channels; ++c) sum[c] += weight * batch.values[sample * channels + c];
    });
  });
}

void CompositeBackward(const RayBatch& batch, const float* blended_gradient, float* depth_gradient,
                       float* values_gradient, Compute compute) {
  const int channels = batch.channels;
  ForEachRay(batch, compute, [&](int64_t ray) {
    // More depth at a sample adds its own values by the light that passes it, and dims all that lies behind.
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
  });
}

}  // namespace inr::kernels
