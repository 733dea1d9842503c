#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/base/compute_pool.h"
#include "server/kernels/cpu/cpu_kernels.h"

namespace inr {

// Where fits train and models answer. This base class is the CPU. Thread-safe, and free of LibTorch headers.
class Device {
 public:
  using Priority = ComputePool::Priority;

  // What has a fused form, and so can be replaced by its plain one.
  enum class Operation : uint8_t { kChain, kRays, kSampling, kThreshold, kAdam, kReplay };
  static constexpr std::array<std::string_view, 6> kOperationNames = {"chain",     "rays", "sampling",
                                                                      "threshold", "adam", "replay"};

  struct Usage {
    int64_t total_bytes;
    int64_t used_bytes;       // By every process.
    int64_t allocated_bytes;  // In our tensors.
    double training_seconds;  // So far.
    double query_seconds;
  };

  // `pool` must outlive the device. A GPU uses it for what stays on the host.
  explicit Device(ComputePool& pool)
      : pool_(pool),
        cpu_kernels_{kernels::CpuKernels({&pool, Priority::kQuery}),
                     kernels::CpuKernels({&pool, Priority::kTraining})} {}
  virtual ~Device() = default;

  ComputePool& pool() const { return pool_; }

  virtual std::string name() const { return "cpu"; }
  // Whether work is queued and not done at once, and so wants large batches and few waits.
  virtual bool is_gpu() const { return false; }
  // The GPU whose memory holds the tensors, or -1 for the host's.
  virtual int cuda_index() const { return -1; }
  virtual const kernels::Kernels& kernels(Priority priority) const { return cpu_kernels_[static_cast<int>(priority)]; }

  // The calling thread may use the device for as long as it holds the result. May be nested.
  virtual std::shared_ptr<void> Enter(Priority /*priority*/) const { return nullptr; }
  // Returns a cheaper way to do `work` again and again, without having done it. `work` must have run before, and must
  // queue the same operations on the same tensors every time, without waiting for the device.
  virtual std::function<void()> Record(std::function<void()> work) const { return work; }
  // Ends the process if an error has left the device unusable.
  virtual void ExitIfBroken() const {}
  // Of a GPU.
  virtual std::optional<Usage> usage() const { return std::nullopt; }

  bool trusts(Operation operation) const { return !distrusted_[static_cast<int>(operation)]; }
  bool trusts_all() const { return distrusted_.none(); }
  // From now on the operation runs in its plain form. Only before the device is shared.
  void Distrust(Operation operation) {
    distrusted_[static_cast<int>(operation)] = true;
    if (operation == Operation::kRays) host_ = std::make_unique<Device>(pool_);
  }
  // Where scenes are fitted and rendered. The operations on rays have no plain form, so the host stands in for a device
  // that gets them wrong.
  const Device& for_scenes() const { return host_ == nullptr ? *this : *host_; }

 private:
  ComputePool& pool_;
  std::array<kernels::CpuKernels, 2> cpu_kernels_;
  std::bitset<kOperationNames.size()> distrusted_;
  std::unique_ptr<Device> host_;
};

}  // namespace inr
