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
#include "server/kernels/cuda/grid_kernels.h"
#include "server/kernels/cuda/narrow_kernel.h"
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
    return ColumnsLineUp(chain) && ChainSharedBytes(PlanLayers<true>(chain), kFewStrips) <= host_.shared_bytes;
  }

  void ChainForward(const Chain& chain, const float* input, int64_t count, float* output) const override {
    RunChain<false>(chain, count,
                    {.input = RowMajor(input, chain.inputs), .output = RowMajor(output, chain.outputs())});
  }

  void ChainBackward(const Chain& chain, const float* input, int64_t count, const float* output_gradient,
                     float* input_gradient) const override {
    RunChain<true>(chain, count,
                   {.input = RowMajor(input, chain.inputs),
                    .seed = RowMajor(output_gradient, chain.outputs()),
                    .input_gradient = RowMajor(input_gradient, chain.inputs)});
  }

  void ChainSquaredError(const Chain& chain, const float* input, int64_t count, const float* target, float weight,
                         float* loss) const override {
    RunChain<true>(chain, count,
                   {.input = RowMajor(input, chain.inputs),
                    .seed = RowMajor(target, chain.outputs()),
                    .loss = loss,
                    .loss_weight = weight,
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
  // The strips of 16 points that a block of ChainKernel takes at a time. More use each weight more often, but need more
  // shared memory and a larger batch.
  static constexpr int kFewStrips = 2;
  static constexpr int kManyStrips = 4;
  static constexpr int kPassMultiple = kManyStrips * kTileSide;
  // Of each of a pass's matrices, which keeps their indices within 32 bits.
  static constexpr int64_t kMaxPassElements = 1 << 29;
  // Several times what run at once, which evens out levels of unequal cost.
  static constexpr int kGridBlocksPerMultiprocessor = 64;
  // Larger grids do not stay in the L2 cache with their gradients.
  static constexpr int64_t kCachedGridBytes = 12 << 20;

  template <typename Kernel>
  void LaunchThreads(const Kernel& kernel, int64_t threads) const {
    Launch(host_, kernel, CeilDiv(threads, Kernel::kMaxThreads), Kernel::kMaxThreads);
  }

  // Blocks that loop, so that the cost follows the live points.
  int64_t LoopingBlocks(int64_t items, int64_t per_multiprocessor) const {
    return std::min(items, host_.multiprocessors * per_multiprocessor);
  }

  // The size of the equal passes in which `count` points need no more scratch memory than is allowed.
  int PassSize(const ChainPoints& points, int64_t count, int64_t bytes_per_point) const {
    const int columns = std::max({points.input.columns, points.output.columns, points.seed.columns});
    const int64_t passes =
        std::max(count * bytes_per_point / host_.pass_bytes + 1, CeilDiv(count * columns, kMaxPassElements));
    return static_cast<int>(RoundUp(CeilDiv(count, passes), kPassMultiple));
  }

  // Cuts the first `count` of `whole` into passes of `size` points.
  template <typename Visit>
  static void ForEachPass(const ChainPoints& whole, int64_t count, int size, const Visit& visit) {
    for (int64_t first = 0; first < count; first += size) {
      ChainPoints points = whole;
      points.pass.first += first;
      points.pass.size = static_cast<int>(std::min<int64_t>(size, count - first));
      const auto skip = [&](auto&... matrix) { ((matrix.data += matrix.data ? first * matrix.row_stride : 0), ...); };
      skip(points.input, points.output, points.seed, points.input_gradient);
      visit(points);
    }
  }

  template <bool kBackward>
  void RunChain(const Chain& chain, int64_t count, ChainPoints whole) const {
    if (count == 0) return;
    whole.pass.live_points = chain.live_points;
    if (!chain.grid) {
      return ForEachPass(whole, count, PassSize(whole, count, 0),
                         [&](const ChainPoints& points) { RunLayers<kBackward>(chain, points); });
    }
    const Grid& grid = *chain.grid;
    if (chain.layers.empty() && whole.loss == nullptr) {
      return ForEachPass(whole, count, PassSize(whole, count, 0), [&](const ChainPoints& points) {
        kBackward ? LaunchGrid<ScatterKernel>(grid, points, points.seed)
                  : LaunchGrid<GatherKernel>(grid, points, points.output);
      });
    }
    // Each feature has a plane of its own, so that a level's are written together. Their gradients replace them.
    const int64_t point_bytes = grid.outputs() * int64_t{sizeof(float)};
    const int size = PassSize(whole, count, point_bytes);
    const std::shared_ptr<void> scratch = host_.allocate(size * point_bytes);
    const Matrix<float> features{static_cast<float*>(scratch.get()), grid.outputs(), 1, size};
    ForEachPass(whole, count, size, [&](const ChainPoints& points) {
      LaunchGrid<GatherKernel>(grid, points, features);
      ChainPoints encoded = points;
      encoded.input = {features.data, features.columns, 1, size};
      if (kBackward) encoded.input_gradient = features;
      chain.layers.empty() ? LaunchThreads(LossKernel{encoded}, points.pass.size)
                           : RunLayers<kBackward>(chain, encoded);
      if (kBackward) LaunchGrid<ScatterKernel>(grid, points, encoded.input);
    });
  }

  template <template <int, int> typename Kernel, int kDimensions = kMaxGridDimensions, typename Features>
  void LaunchGrid(const Grid& grid, const ChainPoints& points, const Features& features) const {
    if constexpr (kDimensions > 1) {
      if (grid.dimensions < kDimensions) return LaunchGrid<Kernel, kDimensions - 1>(grid, points, features);
    }
    GridPlan plan{.interpolation = grid.interpolation};
    int64_t bytes = 0;
    for (int first = 0; const GridLevel& level : grid.levels) {
      plan.first_features[plan.level_count] = std::exchange(first, first + level.features);
      plan.levels[plan.level_count++] = level;
      bytes += level.entries * level.features * int64_t{sizeof(float)};
    }
    plan.level_by_level = bytes > kCachedGridBytes;
    const auto launch = [&](const auto& kernel) {
      const int64_t chunks = CeilDiv(points.pass.size, kernel.kChunkPoints) * plan.level_count;
      Launch(host_, kernel, LoopingBlocks(chunks, kGridBlocksPerMultiprocessor), kernel.kMaxThreads);
    };
    Taps(grid.interpolation) == 2 ? launch(Kernel<kDimensions, 2>{plan, points.pass, points.input.data, features})
                                  : launch(Kernel<kDimensions, 4>{plan, points.pass, points.input.data, features});
  }

  template <bool kBackward>
  void RunLayers(const Chain& chain, const ChainPoints& points) const {
    if (IsNarrow(chain)) return RunNarrow<kBackward>(chain, points);
    const bool input_gradient = points.input_gradient.data != nullptr;
    if (!IsSequential(chain)) return RunPlan<kBackward, kFewStrips>(PlanLayers<true>(chain, input_gradient), points);
    const LayersPlan<false> layers = PlanLayers<false>(chain, input_gradient);
    const bool many = points.pass.size >= kManyStrips * kTileSide * host_.multiprocessors &&
                      ChainSharedBytes(layers, kManyStrips) <= host_.shared_bytes;
    many ? RunPlan<kBackward, kManyStrips>(layers, points) : RunPlan<kBackward, kFewStrips>(layers, points);
  }

  template <bool kBackward, int kLayers = kMaxNarrowLayers>
  void RunNarrow(const Chain& chain, const ChainPoints& points) const {
    if constexpr (kLayers > 1) {
      if (chain.layers.size() < kLayers) return RunNarrow<kBackward, kLayers - 1>(chain, points);
    }
    using Kernel = NarrowKernel<kBackward, kLayers>;
    Kernel kernel{.points = points};
    std::ranges::copy(chain.layers, kernel.layers);
    constexpr int kBytes = sizeof(typename Kernel::Shared);
    const int64_t blocks = LoopingBlocks(CeilDiv(points.pass.size, Kernel::kBlockPoints),
                                         std::min(Kernel::kMinBlocks, host_.shared_bytes / kBytes));
    Launch(host_, kernel, blocks, Kernel::kMaxThreads, kBytes);
  }

  template <bool kBackward, int kStrips, bool kWired>
  void RunPlan(const LayersPlan<kWired>& plan, const ChainPoints& whole) const {
    using Kernel = ChainKernel<kBackward, kWired, kStrips>;
    static_assert(kWired || sizeof(Kernel) <= 4096, "larger arguments take a newer driver");
    Kernel kernel{plan};
    LayersPlan<kWired>& layers = kernel.layers;

    const int64_t saved_point_bytes = kBackward ? layers.saved_tiles * kTileBytes / kTileSide : 0;
    const int size = PassSize(whole, whole.pass.size, saved_point_bytes);
    const int shared_bytes = ChainSharedBytes(layers, kStrips);
    const int threads = std::min<int>(Kernel::kMaxThreads, CeilDiv(layers.widest_tiles, kWarpTiles) * kWarpLanes);
    const int64_t blocks =
        LoopingBlocks(size / (kStrips * kTileSide),
                      std::min(Kernel::kMinBlocks * Kernel::kMaxThreads / threads, host_.shared_bytes / shared_bytes));

    const int64_t slot_tiles = blocks * kStrips * layers.slot_tiles(kBackward);
    const int64_t tile_bytes = (layers.weight_tiles + slot_tiles) * kTileBytes + size * saved_point_bytes;
    const std::shared_ptr<void> scratch =
        host_.allocate(tile_bytes + layers.bias_tiles * kTileSide * int64_t{sizeof(float)});
    layers.weights = static_cast<PackedTile*>(scratch.get());
    layers.slots = layers.weights + layers.weight_tiles * kWarpLanes;
    layers.saved = layers.slots + slot_tiles * kWarpLanes;
    layers.biases = reinterpret_cast<float*>(static_cast<char*>(scratch.get()) + tile_bytes);

    LaunchThreads(PackWeightsKernel<kWired>{layers}, layers.weight_tiles * kWarpLanes);
    ForEachPass(whole, whole.pass.size, size, [&](const ChainPoints& points) {
      kernel.points = points;
      Launch(host_, kernel, blocks, threads, shared_bytes);
      if (kBackward) SumWeightGradients(layers, points.pass);
    });
  }

  template <bool kWired>
  void SumWeightGradients(const LayersPlan<kWired>& layers, const Pass& pass) const {
    WeightGradientKernel<kWired> kernel{.layers = layers, .blocks = 0, .pass = pass};
    for (int i = 0; i < layers.count; ++i) kernel.blocks += kernel.BlocksOf(layers.at[i]);
    if (kernel.blocks == 0) return;
    // As many warps as the GPU runs at once, each with enough points to be worth its atomic additions.
    kernel.slices =
        std::min<int64_t>(std::max(1, 8 * host_.multiprocessors / kernel.blocks), CeilDiv(pass.size, 16 * kTileSide));
    LaunchThreads(kernel, int64_t{kernel.blocks} * kernel.slices * kWarpLanes);
  }

  GpuHost host_;
};

}  // namespace inr::kernels::INR_GPU
