// The kernels that launch a scalar formula once per sample, value or ray.
#pragma once

#include <cstdint>
#include <cstring>

#include "server/base/checked_size.h"
#include "server/kernels/cuda/warp_tile.h"
#include "server/kernels/math/scalar.h"
#include "server/kernels/threshold.h"

namespace inr::kernels::INR_GPU {

struct SampleKernel {
  static constexpr int kMaxThreads = 256;
  PixelBatch batch;
  int64_t first;
  int64_t count;
  float* coordinates;
  float* targets;

  INR_DEVICE void operator()() const {
    const int64_t i = ThreadInGrid();
    if (i >= count) return;
    double pixel, x, y;
    scalar::LocateSample(batch, scalar::DrawOf(batch, *batch.step), static_cast<uint32_t>(first + i), pixel, x, y);
    coordinates[2 * i] = static_cast<float>(x);
    coordinates[2 * i + 1] = static_cast<float>(y);
    for (int c = 0; c < batch.channels; ++c) {
      targets[i * batch.channels + c] =
          Stored(static_cast<int64_t>(pixel) * batch.channels + c) * batch.gain + batch.bias;
    }
  }

  INR_DEVICE float Stored(int64_t at) const {
    if (batch.element_bytes == 1) return static_cast<const uint8_t*>(batch.pixels)[at];
    if (batch.element_bytes == 2) return static_cast<const uint16_t*>(batch.pixels)[at];
    return static_cast<const float*>(batch.pixels)[at];
  }
};

// One block, since a step reads only a sample.
struct ThresholdKernel {
  static constexpr int kMaxThreads = 1024;
  static constexpr int kMaxArrays = 128;
  static constexpr int kLoadsAtOnce = 8;
  struct Shared {
    uint32_t counts[scalar::kDigits];
    uint32_t prefix;
  };
  int count;
  WeightedArray arrays[kMaxArrays];
  const Selection* selection;
  float* threshold;

  INR_DEVICE void operator()() const {
    auto& shared = *reinterpret_cast<Shared*>(SharedMemory());
    const int64_t stride = selection->stride;
    int64_t rank = selection->rank;
    uint32_t prefix = 0;
    for (int shift = 32 - scalar::kDigitBits; shift >= 0 && stride > 0; shift -= scalar::kDigitBits) {
      if (ThreadInBlock() < scalar::kDigits) shared.counts[ThreadInBlock()] = 0;
      SyncBlock();
      for (int index = 0; index < count; ++index) {
        const WeightedArray array = arrays[index];
        const int64_t step = BlockThreads() * stride;
        for (int64_t first = ThreadInBlock() * stride; first < array.count; first += kLoadsAtOnce * step) {
          float values[kLoadsAtOnce];
          INR_UNROLL for (int i = 0; i < kLoadsAtOnce; ++i) {
            values[i] = first + i * step < array.count ? array.values[first + i * step] : 0;
          }
          INR_UNROLL for (const float value : values) {
            const uint32_t digit = scalar::DigitOf(value, array.importance, prefix, shift);
            if (digit > 0) AtomicIncrement(&shared.counts[digit]);
          }
        }
      }
      SyncBlock();
      if (ThreadInBlock() == 0) {
        scalar::AppendDigit(shared.counts, rank, prefix);
        shared.prefix = prefix;
      }
      SyncBlock();
      prefix = shared.prefix;
    }
    float weight;
    memcpy(&weight, &prefix, sizeof(weight));
    if (ThreadInBlock() == 0) *threshold = weight;
  }
};

// Updates many parameters in one launch. Each block takes a piece of one.
struct AdamKernel {
  static constexpr int kMaxThreads = 256;
  static constexpr int64_t kValuesPerBlock = 4 * kMaxThreads;
  static constexpr int kMaxUpdates = 64;
  AdamUpdate updates[kMaxUpdates];
  const float* threshold;

  static constexpr int64_t BlocksOf(const AdamUpdate& update) { return CeilDiv(update.count, kValuesPerBlock); }

  INR_DEVICE void operator()() const {
    int index = 0;
    int64_t block = BlockIndex();
    while (block >= BlocksOf(updates[index])) block -= BlocksOf(updates[index++]);
    const AdamUpdate& update = updates[index];
    const int64_t first = block * kValuesPerBlock + 4 * ThreadInBlock();
    const auto aligned = [](const float* array) { return reinterpret_cast<uintptr_t>(array) % sizeof(Floats<4>) == 0; };
    if (first + 4 <= update.count && aligned(update.value) && aligned(update.gradient) && aligned(update.mean) &&
        aligned(update.mean_square) && aligned(update.peak)) {
      return Update<4>(update, first);
    }
    for (int64_t i = first; i < first + 4 && i < update.count; ++i) Update<1>(update, i);
  }

  template <int kCount>
  INR_DEVICE void Update(const AdamUpdate& update, int64_t first) const {
    using Piece = Floats<kCount>;
    const auto piece = [&](float* array) -> Piece& { return *reinterpret_cast<Piece*>(array + first); };
    const AdamStep step = *update.step;
    const float limit = *threshold;
    const Piece gradient = piece(update.gradient);
    Piece value = piece(update.value), mean = piece(update.mean), mean_square = piece(update.mean_square), peak = {};
    if (update.peak != nullptr) peak = piece(update.peak);
    INR_UNROLL for (int i = 0; i < kCount; ++i)
        scalar::AdamFormula(step, limit, gradient.v[i], value.v[i], mean.v[i], mean_square.v[i], peak.v[i]);
    if (update.peak != nullptr) piece(update.peak) = peak;
    piece(update.value) = value;
    piece(update.mean) = mean;
    piece(update.mean_square) = mean_square;
    piece(update.gradient) = {};
  }
};

}  // namespace inr::kernels::INR_GPU
