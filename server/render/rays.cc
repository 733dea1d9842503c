#include "server/render/rays.h"

#include "ATen/TensorOperators.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/repeat_interleave.h"

#include "server/kernels/composite.h"
#include "server/tensors/custom_gradient.h"

namespace inr {
namespace {

// The sums of the first 0, 1, ... n elements.
at::Tensor RunningSums(const at::Tensor& x) { return at::cat({x.new_zeros({1}), x.cumsum(0)}); }

at::Tensor CompositePlain(const RaySamples& samples, const at::Tensor& depth, const at::Tensor& values) {
  // One sum runs through all the rays, so it needs float64 to keep a late ray's digits.
  const at::Tensor sums = RunningSums(depth.to(at::kDouble));
  const at::Tensor before = sums.slice(0, 0, -1) - sums.index_select(0, samples.first.index_select(0, samples.ray));
  const at::Tensor weight = (-before).exp().to(depth.scalar_type()) * -(-depth).expm1();
  return values.new_zeros({samples.first.numel() - 1, values.size(1)})
      .index_add(0, samples.ray, weight.unsqueeze(1) * values);
}

at::Tensor CompositeFused(const at::Tensor& first, const at::Tensor& depth, const at::Tensor& values,
                          const Backend& backend) {
  const auto batch = [first, depth, values] {
    return kernels::RayBatch{.rays = first.numel() - 1,
                             .channels = static_cast<int>(values.size(1)),
                             .first = first.data_ptr<int64_t>(),
                             .depth = depth.data_ptr<float>(),
                             .values = values.data_ptr<float>()};
  };
  const at::Tensor blended = values.new_empty({first.numel() - 1, values.size(1)});
  backend.kernels().CompositeForward(batch(), blended.data_ptr<float>());
  return WithGradient(blended, {depth, values}, [batch, depth, values, backend](const at::Tensor& gradient) {
    std::vector<at::Tensor> gradients = {depth.new_empty(depth.sizes()), values.new_empty(values.sizes())};
    backend.kernels().CompositeBackward(batch(), gradient.data_ptr<float>(), gradients[0].data_ptr<float>(),
                                        gradients[1].data_ptr<float>());
    return gradients;
  });
}

}  // namespace

RaySamples March(const at::Tensor& origins, const at::Tensor& directions, double step) {
  // A ray parallel to a pair of faces meets them at infinity, or nowhere.
  const at::Tensor to_low = -origins / directions;
  const at::Tensor to_high = (1 - origins) / directions;
  const at::Tensor enter = to_low.fmin(to_high).amax(1).clamp_min(0);
  const at::Tensor inside = (to_low.fmax(to_high).amin(1) - enter).clamp_min(0).nan_to_num(0, 0, 0);
  const at::Tensor counts = (inside / step).ceil().to(at::kLong);

  RaySamples samples{.first = RunningSums(counts), .ray = at::repeat_interleave(counts)};
  const auto of_ray = [&](const at::Tensor& per_ray) { return per_ray.index_select(0, samples.ray); };
  samples.length = of_ray(inside / counts);
  const at::Tensor index = at::arange(samples.ray.numel(), counts.options()) - of_ray(samples.first);
  const at::Tensor distance = of_ray(enter) + (index + 0.5) * samples.length;
  samples.position = of_ray(origins) + distance.unsqueeze(1) * of_ray(directions);
  return samples;
}

at::Tensor Composite(const RaySamples& samples, const at::Tensor& density, const at::Tensor& values,
                     const Backend& backend) {
  TORCH_CHECK(density.sizes() == samples.length.sizes() && values.size(0) == density.size(0),
              "each sample needs a density and values");
  const at::Tensor depth = density * samples.length;
  if (!backend.fuses(Device::Operation::kComposite)) return CompositePlain(samples, depth, values);
  return CompositeFused(samples.first.contiguous(), depth.contiguous(), values.contiguous(), backend);
}

}  // namespace inr
