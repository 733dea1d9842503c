// Sizes and launches the GPU kernels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <utility>

#include "server/base/checked_size.h"
#include "server/kernels/cuda/chain_kernel.h"
#include "server/kernels/cuda/cuda_kernels.h"
#include "server/kernels/cuda/ray_kernel.h"
#include "server/kernels/cuda/step_kernels.h"
#include "server/kernels/cuda/weight_kernels.h"

namespace inr::kernels::INR_GPU {

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(GpuHost host) : host_(std::move(host)) {}

  bool Supports(const Chain& chain) const override {
    if (chain.layers.size() > kMaxLayers || (chain.layers.empty() && !chain.grid)) return false;
    const auto misaligned = [](const GridLevel& level) { return reinterpret_cast<uintptr_t>(level.table) % 16 != 0; };
    if (chain.grid && (chain.grid->levels.size() > kMaxLevels || std::ranges::any_of(chain.grid->levels, misaligned)))
      return false;
    return ColumnsLineUp(chain) && WarpSharedBytes(PlanGrid(chain), PlanLayers<true>(chain)) <= host_.shared_bytes;
  }

  void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const override {
    RunChain<false>(chain, {.first = 0, .end = count, .input = input, .output = output});
  }

  void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                     float* input_gradient) const override {
    RunChain<true>(
        chain, {.first = 0, .end = count, .input = input, .seed = output_gradient, .input_gradient = input_gradient});
  }

  void ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         float* loss) const override {
    RunChain<true>(chain, {.first = 0,
                           .end = count,
                           .input = input,
                           .seed = target,
                           .loss = loss,
                           .loss_weight = weight,
                           .outputs = chain.outputs(),
                           .unreported = chain.unreported});
  }

  void Run(const RayWork& work) const override {
    std::visit(
        [&]<typename Operation>(const Operation& operation) {
          LaunchThreads(RayKernel<Operation>{operation, work.count}, work.count);
        },
        work.operation);
  }

  void SamplePixels(const PixelBatch& batch, int64_t first, int64_t count, float* coordinates,
                    float* targets) const override {
    LaunchThreads(SampleKernel{batch, first, count, coordinates, targets}, count);
  }

  void SelectThreshold(std::span<const WeightedArray> arrays, const Selection* selection,
                       float* threshold) const override {
    if (arrays.size() > ThresholdKernel::kMaxArrays) throw std::length_error("too many grids to prune");
    ThresholdKernel kernel{.count = static_cast<int>(arrays.size()), .selection = selection, .threshold = threshold};
    std::ranges::copy(arrays, kernel.arrays);
    Launch(host_, kernel, 1, ThresholdKernel::kMaxThreads, sizeof(ThresholdKernel::Shared));
  }

  void Adam(std::span<const AdamUpdate> updates, const float* threshold) const override {
    while (!updates.empty()) {
      AdamKernel kernel{.threshold = threshold};
      int64_t blocks = 0;
      for (int i = 0; i < AdamKernel::kMaxUpdates && !updates.empty(); ++i, updates = updates.subspan(1)) {
        blocks += AdamKernel::BlocksOf(kernel.updates[i] = updates.front());
      }
      Launch(host_, kernel, blocks, AdamKernel::kMaxThreads);
    }
  }

 private:
  static constexpr int64_t kTileBytes = kWarpLanes * sizeof(PackedTile);

  template <typename Kernel>
  void LaunchThreads(const Kernel& kernel, int64_t threads) const {
    Launch(host_, kernel, CeilDiv(threads, Kernel::kMaxThreads), Kernel::kMaxThreads);
  }

  template <bool kBackward>
  void RunChain(const Chain& chain, ChainPoints points) const {
    if (points.end == 0) return;
    points.live = chain.live_points;
    if (chain.layers.empty()) return LaunchThreads(EncodeKernel{PlanGrid(chain), chain.outputs(), points}, points.end);
    IsSequential(chain) ? RunLayers<kBackward, false>(chain, points) : RunLayers<kBackward, true>(chain, points);
  }

  template <bool kBackward, bool kWired>
  void RunLayers(const Chain& chain, const ChainPoints& points) const {
    ChainKernel<kBackward, kWired> kernel{PlanGrid(chain), PlanLayers<kWired>(chain, points.input_gradient != nullptr),
                                          points};
    static_assert(kWired || sizeof(kernel) <= 4096, "larger arguments take a newer driver");
    LayersPlan<kWired>& layers = kernel.layers;

    // A group is the 32 points that a warp takes at a time.
    const int64_t saved_group_bytes = kBackward ? kHalves * layers.saved_tiles * kTileBytes : 0;
    const auto all_groups = CeilDiv(points.end, kWarpLanes);
    const int64_t groups = CeilDiv(all_groups, all_groups * saved_group_bytes / host_.pass_bytes + 1);
    // As many warps as shared memory holds, but spread over the multiprocessors if there are few groups.
    const int warp_bytes = WarpSharedBytes(kernel.grid, layers);
    const auto warps = std::min<int64_t>(
        {kernel.kMaxThreads / kWarpLanes, host_.shared_bytes / warp_bytes, CeilDiv(groups, host_.multiprocessors)});
    const auto blocks_per_multiprocessor = std::min<int64_t>(2, host_.shared_bytes / (warps * warp_bytes));
    const int64_t blocks = std::min(CeilDiv(groups, warps), host_.multiprocessors * blocks_per_multiprocessor);

    const int64_t slot_tiles = blocks * warps * layers.slot_tiles(kBackward);
    const int64_t tile_bytes = (layers.weight_tiles + slot_tiles) * kTileBytes + groups * saved_group_bytes;
    const std::shared_ptr<void> scratch =
        host_.allocate(tile_bytes + layers.bias_tiles * kTileSide * int64_t{sizeof(float)});
    layers.weights = static_cast<PackedTile*>(scratch.get());
    layers.slots = layers.weights + layers.weight_tiles * kWarpLanes;
    layers.saved = layers.slots + slot_tiles * kWarpLanes;
    layers.biases = reinterpret_cast<float*>(static_cast<char*>(scratch.get()) + tile_bytes);

    LaunchThreads(PackWeightsKernel<kWired>{layers}, layers.weight_tiles * kWarpLanes);
    for (int64_t first = 0; first < points.end; first += groups * kWarpLanes) {
      kernel.points.first = first;
      kernel.points.end = std::min(points.end, first + groups * kWarpLanes);
      Launch(host_, kernel, blocks, warps * kWarpLanes, warps * warp_bytes);
      if (kBackward) SumWeightGradients(layers, kernel.points);
    }
  }

  template <bool kWired>
  void SumWeightGradients(const LayersPlan<kWired>& layers, const ChainPoints& points) const {
    const int64_t halves = CeilDiv(points.end - points.first, kTileSide);
    WeightGradientKernel<kWired> kernel{.layers = layers, .blocks = 0, .points = points};
    for (int i = 0; i < layers.count; ++i) kernel.blocks += kernel.BlocksOf(layers.at[i]);
    if (kernel.blocks == 0) return;
    // Enough warps to fill the GPU, each with enough points to be worth its atomic additions.
    kernel.slices = std::min<int64_t>(CeilDiv(8 * host_.multiprocessors, kernel.blocks), CeilDiv(halves, 16));
    LaunchThreads(kernel, int64_t{kernel.blocks} * kernel.slices * kWarpLanes);
  }

  GpuHost host_;
};

}  // namespace inr::kernels::INR_GPU
