#include "server/training/update.h"

#include <vector>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/cat.h"

#include "server/tensors/formulas.h"

namespace inr {

void SelectThreshold(std::span<const WeightedTensor> tensors, const Uploaded<kernels::Selection>& selection,
                     const at::Tensor& threshold, const Backend& backend) {
  if (backend.fuses(Device::Operation::kThreshold)) {
    std::vector<kernels::WeightedArray> arrays;
    for (const WeightedTensor& tensor : tensors)
      arrays.push_back({tensor.values.data_ptr<float>(), tensor.values.numel(), tensor.importance});
    return backend.kernels().SelectThreshold(arrays, selection.on_device(), threshold.data_ptr<float>());
  }
  const auto [rank, stride] = selection.host()[0];
  threshold.zero_();
  if (stride == 0) return;
  std::vector<at::Tensor> pieces;
  for (const WeightedTensor& tensor : tensors)
    pieces.push_back(tensor.values.detach().flatten().slice(0, 0, {}, stride).abs() * tensor.importance);
  const at::Tensor weights = at::cat(pieces);
  if (rank < weights.numel()) threshold.copy_(std::get<0>(weights.kthvalue(weights.numel() - rank)));
}

void ApplyAdam(std::span<const AdamTensors> tensors, const Uploaded<kernels::AdamStep>& steps,
               const at::Tensor& threshold, const Backend& backend) {
  if (backend.fuses(Device::Operation::kAdam)) {
    std::vector<kernels::AdamUpdate> updates;
    for (const AdamTensors& t : tensors) {
      updates.push_back({steps.on_device() + updates.size(), t.value.numel(), t.value.data_ptr<float>(),
                         t.gradient.data_ptr<float>(), t.mean.data_ptr<float>(), t.mean_square.data_ptr<float>(),
                         t.peak.defined() ? t.peak.data_ptr<float>() : nullptr});
    }
    return backend.kernels().Adam(updates, threshold.data_ptr<float>());
  }
  const at::NoGradGuard no_gradients;
  const auto limit = threshold.item<float>();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const AdamTensors& before = tensors[i];
    AdamTensors after = before;
    if (!after.peak.defined()) after.peak = after.mean.new_zeros({});
    formulas::AdamFormula(steps.host()[i], limit, after.gradient, after.value, after.mean, after.mean_square,
                          after.peak);
    if (before.peak.defined()) before.peak.copy_(after.peak);
    before.value.copy_(after.value);
    before.mean.copy_(after.mean);
    before.mean_square.copy_(after.mean_square);
    before.gradient.zero_();
  }
}

}  // namespace inr
