#include "server/devices/open.h"

#include "absl/log/absl_log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

#include "server/base/status.h"
#include "server/devices/cuda_device.h"
#include "server/devices/self_check.h"

namespace inr {
namespace {

absl::StatusOr<std::unique_ptr<Device>> Choose(std::string_view name, ComputePool& pool) {
  if (name == "cpu") return std::make_unique<Device>(pool);
  if (name == "auto") {
    absl::StatusOr<std::unique_ptr<Device>> gpu = OpenCudaDevice(0, pool);
    if (gpu.ok()) return gpu;
    ABSL_LOG(INFO) << "no GPU is used: " << gpu.status().message();
    return std::make_unique<Device>(pool);
  }
  int index = 0;
  if (name != "cuda" && !(absl::ConsumePrefix(&name, "cuda:") && absl::SimpleAtoi(name, &index) && index >= 0)) {
    return Invalid("it must be auto, cpu, cuda or cuda:N");
  }
  return OpenCudaDevice(index, pool);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(std::string_view name, ComputePool& pool) {
  INR_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, Choose(name, pool));
  const absl::Time start = absl::Now();
  CheckKernels(*device);
  ABSL_LOG(INFO) << "computing on " << device->name() << ", whose kernels were checked in "
                 << absl::Trunc(absl::Now() - start, absl::Milliseconds(1));
  return device;
}

}  // namespace inr
