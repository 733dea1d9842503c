#include "server/serving/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <vector>

#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_join.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/kernels/cpu/cpu_kernels.h"

namespace inr {
namespace {

constexpr int kMaskBits = 32;
constexpr float kMaxCode = 127;

bool IsGrid(const Parameter& parameter) { return parameter.group == Parameter::Group::kGrid; }

// Coarse grids are small but hold the large values, whose rounding would show in a smooth picture. They stay float16.
bool IsQuantized(const Parameter& grid, const v1::TrainingOptions& options) {
  return options.grid_precision() == v1::TrainingOptions::INT8 && grid.importance <= 3;
}

bool AllFinite(const at::Tensor& tensor) {
  uint32_t not_finite = 0;
  for (const float value : Elements(tensor)) not_finite |= static_cast<uint32_t>(!std::isfinite(value));
  return not_finite == 0;
}

// An 8-bit code q stands for scale * q * |q|: most entries are small, and so get the finer steps.
int8_t Quantize(float value, float scale) {
  if (scale == 0) return 0;
  return static_cast<int8_t>(std::copysign(std::min(std::sqrt(std::abs(value) / scale) + 0.5F, kMaxCode), value));
}
float Dequantize(int8_t code, float scale) { return scale * static_cast<float>(code * std::abs(code)); }

// Calls `visit` with each stored entry's index in the whole tensor and among the stored ones.
template <typename Visit>
void ForEachStored(const at::Tensor& mask, int64_t count, const Visit& visit) {
  if (!mask.defined()) {
    for (int64_t i = 0; i < count; ++i) visit(i, i);
    return;
  }
  int64_t first = 0;
  int64_t stored = 0;
  for (const int32_t word : Elements<int32_t>(mask)) {
    for (auto bits = static_cast<uint32_t>(word); bits != 0; bits &= bits - 1)
      visit(first + std::countr_zero(bits), stored++);
    first += kMaskBits;
  }
}

int64_t CountBits(const at::Tensor& mask) {
  int64_t bits = 0;
  for (const int32_t word : Elements<int32_t>(mask)) bits += std::popcount(static_cast<uint32_t>(word));
  return bits;
}

void PackGrid(const Parameter& grid, const v1::TrainingOptions& options, float threshold, NamedTensors& packed) {
  const std::span<const float> all = Elements(grid.value);
  const int64_t count = std::ssize(all);
  const auto features = static_cast<uint32_t>(grid.value.size(-1));

  at::Tensor mask;
  std::vector<int64_t> shape = grid.value.sizes().vec();
  if (options.kept_entries() > 0) {
    mask = at::zeros({CeilDiv(count, kMaskBits)}, at::kInt);
    const std::span<int32_t> words = Elements<int32_t>(mask);
    for (int64_t i = 0; i < count; ++i) {
      words[i / kMaskBits] |= static_cast<int32_t>(std::abs(all[i]) * grid.importance > threshold) << (i % kMaskBits);
    }
    if (const int64_t kept = CountBits(mask); kept + mask.numel() < count) {
      shape = {kept};
      packed[grid.name + ".mask"] = mask;
    } else {
      mask.reset();
    }
  }

  if (!IsQuantized(grid, options)) {
    const at::Tensor kept = at::empty(shape);
    ForEachStored(mask, count, [&, to = Elements(kept)](int64_t i, int64_t stored) { to[stored] = all[i]; });
    packed[grid.name] = options.grid_precision() == v1::TrainingOptions::FLOAT32 ? kept : kept.to(at::kHalf);
    return;
  }
  const std::span<float> scales = Elements(packed[grid.name + ".scale"] = at::zeros({features}));
  ForEachStored(mask, count, [&](uint32_t i, int64_t /*stored*/) {
    scales[i % features] = std::max(scales[i % features], std::abs(all[i]) / (kMaxCode * kMaxCode));
  });
  const std::span<int8_t> codes = Elements<int8_t>(packed[grid.name] = at::empty(shape, at::kChar));
  ForEachStored(mask, count,
                [&](uint32_t i, int64_t stored) { codes[stored] = Quantize(all[i], scales[i % features]); });
}

// Removes and returns a tensor, or an undefined one.
at::Tensor Take(NamedTensors& tensors, const std::string& name) {
  auto node = tensors.extract(name);
  return node.empty() ? at::Tensor() : node.mapped();
}

absl::StatusOr<at::Tensor> UnpackOne(const Parameter& parameter, NamedTensors& packed) {
  const at::Tensor stored = Take(packed, parameter.name);
  const at::Tensor mask = Take(packed, parameter.name + ".mask");
  const at::Tensor scale = Take(packed, parameter.name + ".scale");
  if (!stored.defined()) return Invalid("it is missing");

  const int64_t count = SaturatingProduct(parameter.shape);
  const auto features = static_cast<uint32_t>(parameter.shape.back());
  std::vector<int64_t> shape = parameter.shape;
  if (mask.defined()) {
    if (mask.scalar_type() != at::kInt || mask.numel() != CeilDiv(count, kMaskBits) ||
        std::bit_width(static_cast<uint32_t>(Elements<int32_t>(mask).back())) > (count - 1) % kMaskBits + 1) {
      return Invalid("its mask does not have one bit for each of its ", count, " entries");
    }
    shape = {CountBits(mask)};
  }
  if (stored.sizes() != shape) {
    return Invalid("its shape is [", absl::StrJoin(stored.sizes(), ", "), "], not [", absl::StrJoin(shape, ", "), "]");
  }

  if (parameter.group == Parameter::Group::kBits) {
    if (stored.scalar_type() != at::kInt || mask.defined() || scale.defined())
      return Invalid("it is not plain 32-bit words");
    return stored.clone();
  }
  at::Tensor value = at::zeros(parameter.shape);
  const std::span<float> all = Elements(value);
  if (stored.scalar_type() == at::kChar && scale.defined() && scale.scalar_type() == at::kFloat &&
      scale.numel() == features) {
    ForEachStored(mask, count, [&, codes = Elements<int8_t>(stored), scales = Elements(scale)](uint32_t i, int64_t at) {
      all[i] = Dequantize(codes[at], scales[i % features]);
    });
  } else if (stored.is_floating_point() && !scale.defined()) {
    const at::Tensor floats = stored.to(at::kFloat);
    ForEachStored(mask, count, [&, from = Elements(floats)](int64_t i, int64_t at) { all[i] = from[at]; });
  } else {
    return Invalid("it is neither floats nor 8-bit codes with a scale per column");
  }
  if (!AllFinite(value)) return Invalid("it holds a value that is not finite");
  return value;
}

}  // namespace

int64_t MaxPackedCount(const Parameters& parameters, const v1::TrainingOptions& options) {
  int64_t pruned = options.kept_entries();
  int64_t dense = 0;
  int64_t others = 0;
  for (const Parameter& parameter : parameters) {
    if (!parameter.stored) continue;
    const int64_t count = SaturatingProduct(parameter.shape);
    (IsGrid(parameter) ? dense : others) += count;
    if (!IsGrid(parameter)) continue;
    pruned += CeilDiv(count, kMaskBits);
    if (IsQuantized(parameter, options)) others += parameter.shape.back();
  }
  return others + (options.kept_entries() > 0 ? std::min(pruned, dense) : dense);
}

absl::StatusOr<NamedTensors> Pack(const Parameters& trained, const v1::TrainingOptions& options) {
  std::vector<Parameter> parameters;
  std::ranges::copy_if(trained, std::back_inserter(parameters), &Parameter::stored);
  std::vector<kernels::WeightedArray> grids;
  for (Parameter& parameter : parameters) {
    parameter.value = parameter.value.detach().cpu();
    if (parameter.value.is_floating_point() && !AllFinite(parameter.value))
      return absl::OutOfRangeError(absl::StrCat("the fit diverged: ", parameter.name, " is not finite"));
    if (IsGrid(parameter))
      grids.push_back({parameter.value.data_ptr<float>(), parameter.value.numel(), parameter.importance});
  }
  const float threshold = kernels::SelectThresholdHere(
      grids, {.rank = options.kept_entries(), .stride = options.kept_entries() > 0 ? 1 : 0});
  NamedTensors packed;
  for (const Parameter& parameter : parameters) {
    if (IsGrid(parameter)) {
      PackGrid(parameter, options, threshold, packed);
    } else {
      packed[parameter.name] = parameter.value.clone();
    }
  }
  return packed;
}

absl::Status Unpack(NamedTensors packed, Parameters& parameters) {
  for (Parameter& parameter : parameters) {
    if (!parameter.stored) continue;
    absl::StatusOr<at::Tensor> value = UnpackOne(parameter, packed);
    if (!value.ok()) return Annotate(value.status(), absl::StrCat("tensor ", parameter.name));
    parameter.value = *std::move(value);
  }
  if (!packed.empty()) return Invalid("tensor ", Quoted(packed.begin()->first), " does not belong to its architecture");
  return absl::OkStatus();
}

}  // namespace inr
