// Times the GPU's kernels alone, on random data that stays on the GPU. Each figure is the median of 21 replays of a
// CUDA graph, between events. With an argument, runs only the cases whose names contain it.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "server/kernels/cuda/cuda_kernels.h"

namespace inr::kernels {
namespace {

using Kind = Activation::Kind;

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

class Bench {
 public:
  explicit Bench(std::string filter) : filter_(std::move(filter)) {
    cudaDeviceProp properties;
    Check(cudaGetDeviceProperties(&properties, 0));
    Check(cudaStreamCreate(&stream_));
    std::printf("| %s | Count | Microseconds |\n| --- | --- | --- |\n", properties.name);
    const auto allocate = [this](int64_t bytes) {
      if (bytes > kScratchBytes - scratch_used_) throw std::length_error("out of scratch memory");
      char* block = scratch_ + std::exchange(scratch_used_, scratch_used_ + (bytes + 255) / 256 * 256);
      return std::shared_ptr<void>(block, [](void* /*kept*/) {});
    };
    kernels_ = MakeCudaKernels({.multiprocessors = properties.multiProcessorCount,
                                .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
                                .stream = [this]() -> void* { return stream_; },
                                .allocate = allocate});
  }

  // A step of a radiance field sweeps the cache, so these start with it empty.
  void TimeRays() {
    cold_ = true;
    const float* points = AlongRays(600'000);
    for (const auto& [levels, features] : {std::pair{8, 4}, {16, 2}}) {
      Chain chain{.inputs = 3, .grid = MakeGrid(3, levels, features, 16, 2048, 1 << 19, Interpolation::kLinear)};
      AddLayers(chain, {64, 16}, {Kind::kRelu});
      TimeChain("rays, " + std::to_string(levels) + " levels, 32-64-16", chain, points, 600'000, 200'000);
    }
    Chain colour{.inputs = 32};
    AddLayers(colour, {64, 64, 3}, {Kind::kRelu});
    TimeChain("rays, 32-64-64-3", colour, Random(600'000 * 32, 1), 600'000, 200'000);

    constexpr int64_t kValues = 12'000'000;
    const AdamStep* step = Upload(std::vector{AdamStep{.rate = 1e-3, .epsilon = 1e-8, .beta1 = 0.9, .beta2 = 0.99}});
    const AdamUpdate update{step, kValues, Random(kValues, 1), Random(kValues, 1), Random(kValues, 1), Zeros(kValues)};
    const float* threshold = Zeros(1);
    Time("rays, Adam", kValues, [&] { kernels_->Adam({&update, 1}, threshold); });
  }

  void TimePictures() {
    cold_ = false;
    Chain hashed{.inputs = 2, .grid = MakeGrid(2, 16, 2, 16, 7006, 1 << 15, Interpolation::kLinear)};
    AddLayers(hashed, {64, 64, 3}, {Kind::kRelu});
    TimeChain("picture, hash grid", hashed, InRows(1 << 18), 1 << 18, 1 << 18);
    Chain cubic{.inputs = 2, .grid = MakeGrid(2, 4, 3, 80, 640, 1 << 30, Interpolation::kOMoms)};
    AddLayers(cubic, {3}, {});
    TimeChain("picture, cubic grids", cubic, InRows(100'000), 100'000, 100'000);
    Chain siren{.inputs = 2};
    AddLayers(siren, {256, 256, 256, 256, 3}, {Kind::kSine, 2});
    for (const int count : {1 << 12, 1 << 16}) TimeChain("picture, SIREN", siren, InRows(count), count, count);

    const WeightedArray array{Random(1'200'000, 1), 1'200'000, 1};
    float* threshold = Zeros(1);
    for (const int64_t stride : {73, 1}) {
      const Selection* selection = Upload(std::vector{Selection{300'000 / stride, stride}});
      Time("picture, threshold", array.count / stride,
           [&] { kernels_->SelectThreshold({&array, 1}, selection, threshold); });
    }
  }

 private:
  static constexpr int64_t kScratchBytes = int64_t{1} << 30;
  static constexpr int64_t kSweptBytes = 256 << 20;

  static void* Allocate(int64_t bytes) {
    void* memory = nullptr;
    Check(cudaMalloc(&memory, bytes));
    Check(cudaMemset(memory, 0, bytes));
    return memory;
  }

  static float* Zeros(int64_t count) { return static_cast<float*>(Allocate(count * int64_t{sizeof(float)})); }

  template <typename T>
  static T* Upload(const std::vector<T>& values) {
    void* memory = Allocate(values.size() * sizeof(T));
    Check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return static_cast<T*>(memory);
  }

  float Uniform(float low, float high) { return low + (high - low) * static_cast<float>(random_()) * 0x1p-31F; }

  float* Random(int64_t count, float bound) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return Uniform(-bound, bound); });
    return Upload(values);
  }

  // 32 samples of each ray, 1/600 of the cube apart, in the middle of the cube.
  float* AlongRays(int count) {
    std::vector<float> points;
    for (int ray = 0; ray < count / 32; ++ray) {
      const std::array start = {Uniform(0.2, 0.8), Uniform(0.2, 0.8), Uniform(0.2, 0.8)};
      const std::array direction = {Uniform(-1, 1), Uniform(-1, 1), Uniform(-1, 1)};
      const float step = 1 / (600 * std::hypot(direction[0], direction[1], direction[2]));
      for (int i = 0; i < 3 * 32; ++i) points.push_back(start[i % 3] + direction[i % 3] * step * std::floor(i / 3.0F));
    }
    return Upload(points);
  }

  // Pixels of a 768 x 512 picture, as a step draws them.
  float* InRows(int count) {
    std::vector<float> points;
    for (int i = 0; i < count; ++i) {
      const double pixel = std::floor((i + Uniform(0, 1)) * 768.0 * 512 / count);
      points.push_back((std::fmod(pixel, 768) + 0.5) / 768);
      points.push_back((std::floor(pixel / 768) + 0.5) / 512);
    }
    return Upload(points);
  }

  Grid MakeGrid(int dimensions, int levels, int features, double coarsest, double finest, int64_t table_size,
                Interpolation interpolation) {
    Grid grid{dimensions, interpolation};
    for (int index = 0; index < levels; ++index) {
      const auto side =
          static_cast<int32_t>(std::lround(coarsest * std::pow(finest / coarsest, index / (levels - 1.0))));
      const auto vertices = std::llround(std::pow(side, dimensions));
      const auto step = static_cast<uint32_t>(side);
      const int64_t entries = std::min<int64_t>(vertices, table_size);
      grid.levels.push_back({{side, side, side, side},
                             {1, step, step * step, 0},
                             side,
                             entries,
                             features,
                             vertices > table_size,
                             Random(entries * features, 1),
                             Zeros(entries * features)});
    }
    return grid;
  }

  void AddLayers(Chain& chain, const std::vector<int>& widths, Activation hidden) {
    for (const int width : widths) {
      const int inputs = chain.outputs();
      const int64_t weights = int64_t{inputs} * width;
      chain.layers.push_back({inputs,
                              width,
                              hidden,
                              {static_cast<int>(chain.layers.size()) - 1},
                              Random(weights, 1.5 / std::sqrt(inputs)),
                              Random(width, 0.1),
                              false,
                              Zeros(weights),
                              Zeros(width)});
    }
    chain.layers.back().activation = {};
  }

  void TimeChain(const std::string& name, const Chain& chain, const float* input, int64_t forward, int64_t backward) {
    float* output = Zeros(forward * chain.outputs());
    const float* gradient = Random(backward * chain.outputs(), 1);
    float* input_gradient = chain.inputs > kMaxGridDimensions ? Zeros(backward * chain.inputs) : nullptr;
    Time(name + ", forward", forward, [&] { kernels_->ChainForward(chain, input, forward, output); });
    Time(name + ", backward", backward,
         [&] { kernels_->ChainBackward(chain, input, backward, gradient, input_gradient); });
  }

  void Time(const std::string& name, int64_t count, const std::function<void()>& work) {
    if (name.find(filter_) == std::string::npos) return;
    Check(cudaDeviceSynchronize());
    scratch_used_ = 0;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    work();
    Check(cudaStreamEndCapture(stream_, &graph));
    Check(cudaGraphInstantiate(&replay, graph, 0));
    cudaEvent_t start = nullptr, stop = nullptr;
    Check(cudaEventCreate(&start));
    Check(cudaEventCreate(&stop));
    std::vector<float> milliseconds(21);
    for (float& time : milliseconds) {
      // Either keeps the GPU busy while the rest is queued.
      Check(cold_ ? cudaMemsetAsync(scratch_, 0, kSweptBytes, stream_) : cudaGraphLaunch(replay, stream_));
      Check(cudaEventRecord(start, stream_));
      Check(cudaGraphLaunch(replay, stream_));
      Check(cudaEventRecord(stop, stream_));
      Check(cudaEventSynchronize(stop));
      Check(cudaEventElapsedTime(&time, start, stop));
    }
    std::ranges::sort(milliseconds);
    std::printf("| %s | %lld | %.0f |\n", name.c_str(), static_cast<long long>(count), milliseconds[10] * 1e3);
  }

  std::string filter_;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run times the same inputs.
  std::minstd_rand random_{1};
  cudaStream_t stream_ = nullptr;
  char* scratch_ = static_cast<char*>(Allocate(kScratchBytes));
  int64_t scratch_used_ = 0;
  bool cold_ = false;
  std::unique_ptr<Kernels> kernels_;
};

}  // namespace
}  // namespace inr::kernels

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a benchmark may end on an exception.
  inr::kernels::Bench bench(argc > 1 ? argv[1] : "");
  bench.TimeRays();
  bench.TimePictures();
}
