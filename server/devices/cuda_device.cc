#include "server/devices/cuda_device.h"

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ATen/Context.h"
#include "ATen/cuda/CUDAGraph.h"
#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "c10/cuda/CUDACachingAllocator.h"
#include "c10/cuda/CUDAGuard.h"
#include "c10/cuda/CUDAStream.h"

#include "server/kernels/cuda/cuda_kernels.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

// EX_SOFTWARE.
constexpr int kBrokenExitStatus = 70;
constexpr int64_t kMaxIdleBytes = int64_t{1} << 30;

// A lock that is granted in the order of asking. A fit asks again at once, and would starve others of a plain mutex.
class Turns {
 public:
  void lock() {
    const absl::MutexLock lock(mutex_);
    const auto is_mine = [this, ticket = issued_++] { return served_ == ticket; };
    mutex_.Await(absl::Condition(&is_mine));
  }
  void unlock() {
    const absl::MutexLock lock(mutex_);
    ++served_;
  }

 private:
  absl::Mutex mutex_;
  int64_t issued_ = 0;
  int64_t served_ = 0;
};

// Training and queries each have a stream, and the hardware prefers the queries'. Fits take turns on theirs, so that
// one that records a step captures nothing of another.
class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const cudaDeviceProp& properties, ComputePool& pool)
      : Device(pool),
        index_(static_cast<c10::DeviceIndex>(index)),
        name_(absl::StrCat("cuda:", index, " (", properties.name, ")")),
        training_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index_)),
        query_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, index_)),
        kernels_(kernels::MakeCudaKernels({
            .multiprocessors = properties.multiProcessorCount,
            .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
            .stream = [this]() -> void* { return c10::cuda::getCurrentCUDAStream(index_).stream(); },
            .allocate =
                [](int64_t bytes) {
                  const auto block =
                      std::make_shared<c10::DataPtr>(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
                  return std::shared_ptr<void>(block, block->get());
                },
        })) {}

  std::string name() const override { return name_; }
  bool is_gpu() const override { return true; }
  int cuda_index() const override { return index_; }
  const kernels::Kernels& kernels(Priority /*priority*/) const override { return *kernels_; }

  std::shared_ptr<void> Enter(Priority priority) const override {
    // Fit and Model nest only at one priority, where the outer entry already covers the inner.
    return Entry::entered ? nullptr : std::make_shared<Entry>(*this, priority);
  }

  std::function<void()> Record(std::function<void()> work) const override {
    // Each graph has a pool of memory, which goes back to the driver only here once its fit has ended. That stalls the
    // GPU, so it waits until there is much to give.
    const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(index_);
    if (stats.reserved_bytes[0].current - stats.allocated_bytes[0].current > kMaxIdleBytes)
      c10::cuda::CUDACachingAllocator::emptyCache();

    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    const c10::MempoolId_t pool = at::cuda::graph_pool_handle();
    // In this mode, other threads may go on answering queries.
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    // Even after a failure the stream must leave its capture, or every later fit would fail too.
    try {
      graph->capture_end();
    } catch (...) {
      // LibTorch has then not told its allocators, which go on asking the graph whether an allocation is its.
      abandoned_graphs_.push_back(graph);
      Guarded([&] {
        c10::cuda::CUDACachingAllocator::endAllocateToPool(index_, pool);
        return absl::OkStatus();
      }).IgnoreError();
      if (!failure) throw;
    }
    if (failure) std::rethrow_exception(failure);
    return [graph] { graph->replay(); };
  }

  void ExitIfBroken() const override {
    // This clears an ordinary error. A sticky one, such as an illegal access, comes back from every call.
    cudaGetLastError();
    const cudaError_t error = cudaStreamSynchronize(query_stream_.stream());
    if (error == cudaSuccess) return;
    ABSL_LOG(ERROR) << name_ << " cannot be used again by this process, which exits: " << cudaGetErrorString(error);
    // Nothing is saved, since nothing on the GPU can be believed. The job resumes from its checkpoint.
    std::_Exit(kBrokenExitStatus);
  }

  std::optional<Usage> usage() const override {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (cudaSetDevice(index_) != cudaSuccess || cudaMemGetInfo(&free_bytes, &total_bytes) != cudaSuccess) {
      ExitIfBroken();
      return std::nullopt;
    }
    const auto seconds = [&](Priority priority) { return busy_seconds_[static_cast<int>(priority)].load(); };
    return Usage{.total_bytes = static_cast<int64_t>(total_bytes),
                 .used_bytes = static_cast<int64_t>(total_bytes - free_bytes),
                 .allocated_bytes = c10::cuda::CUDACachingAllocator::getDeviceStats(index_).allocated_bytes[0].current,
                 .training_seconds = seconds(Priority::kTraining),
                 .query_seconds = seconds(Priority::kQuery)};
  }

 private:
  // A thread's use of the device.
  class Entry {
   public:
    static inline thread_local bool entered = false;

    Entry(const CudaDevice& device, Priority priority)
        : turn_(priority == Priority::kTraining ? std::unique_lock(device.training_turn_) : std::unique_lock<Turns>()),
          stream_(priority == Priority::kTraining ? device.training_stream_ : device.query_stream_),
          busy_seconds_(device.busy_seconds_[static_cast<int>(priority)]) {
      entered = true;
    }
    ~Entry() {
      entered = false;
      busy_seconds_ += absl::ToDoubleSeconds(absl::Now() - start_);
    }

   private:
    std::unique_lock<Turns> turn_;
    c10::cuda::CUDAStreamGuard stream_;
    std::atomic<double>& busy_seconds_;
    absl::Time start_ = absl::Now();
  };

  c10::DeviceIndex index_;
  std::string name_;
  c10::cuda::CUDAStream training_stream_;
  c10::cuda::CUDAStream query_stream_;
  std::unique_ptr<kernels::Kernels> kernels_;
  mutable Turns training_turn_;
  mutable std::vector<std::shared_ptr<at::cuda::CUDAGraph>> abandoned_graphs_;  // Guarded by the training turn.
  mutable std::atomic<double> busy_seconds_[2] = {};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(int index, ComputePool& pool) {
  const auto unusable = [](const auto&... reason) { return absl::FailedPreconditionError(absl::StrCat(reason...)); };
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return unusable("CUDA finds no GPU: ", cudaGetErrorString(error));
  }
  if (index >= count) return unusable("there is no GPU ", index, ": CUDA finds ", count);
  cudaDeviceProp properties;
  if (const cudaError_t error = cudaGetDeviceProperties(&properties, index); error != cudaSuccess) {
    return unusable("GPU ", index, " does not answer: ", cudaGetErrorString(error));
  }
  if (properties.major < 8) {
    return unusable(properties.name, " has compute capability ", properties.major, ".", properties.minor,
                    ", and 8.0 is needed");
  }
  return Guarded([&]() -> absl::StatusOr<std::unique_ptr<Device>> {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    return std::make_unique<CudaDevice>(index, properties, pool);
  });
}

}  // namespace inr
