// The launches of everything but the Chain and the rays, which have their own files.
#include "server/kernels/cpu/cpu_kernels.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "server/base/checked_size.h"
#include "server/kernels/math/scalar.h"

namespace inr::kernels {
namespace {

constexpr int64_t kSamplesPerTask = 1 << 13;
constexpr int64_t kValuesPerTask = 1 << 15;

}  // namespace

void CpuKernels::SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates,
                              float* targets) const {
  compute_.ParallelFor(CeilDiv(count, kSamplesPerTask), [&](int64_t task) {
    const int64_t at = task * kSamplesPerTask;
    SamplePixelsHere(batch, first + at, std::min(kSamplesPerTask, count - at), coordinates + at * 2,
                     targets + at * batch.channels);
  });
}

float SelectThresholdHere(std::span<const WeightedArray> arrays, Selection selection) {
  uint32_t prefix = 0;
  for (int shift = 32 - scalar::kDigitBits; shift >= 0 && selection.stride > 0; shift -= scalar::kDigitBits) {
    uint32_t counts[scalar::kDigits] = {};
    for (const WeightedArray array : arrays) {
      for (int64_t i = 0; i < array.count; i += selection.stride)
        ++counts[scalar::DigitOf(array.values[i], array.importance, prefix, shift)];
    }
    scalar::AppendDigit(counts, selection.rank, prefix);
  }
  return std::bit_cast<float>(prefix);
}

void CpuKernels::SelectThreshold(std::span<const WeightedArray> arrays, const Selection* selection,
                                 float* threshold) const {
  *threshold = SelectThresholdHere(arrays, *selection);
}

void CpuKernels::Adam(std::span<const AdamUpdate> updates, const float* threshold) const {
  std::vector<AdamUpdate> tasks;
  for (const AdamUpdate& whole : updates) {
    for (int64_t at = 0; at < whole.count; at += kValuesPerTask) {
      tasks.push_back({whole.step, std::min(kValuesPerTask, whole.count - at), whole.value + at, whole.gradient + at,
                       whole.mean + at, whole.mean_square + at, whole.peak == nullptr ? nullptr : whole.peak + at});
    }
  }
  compute_.ParallelFor(std::ssize(tasks), [&](int64_t task) { AdamHere(tasks[task], *threshold); });
}

}  // namespace inr::kernels
