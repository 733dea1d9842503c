#include <algorithm>
#include <variant>

#include "server/base/checked_size.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/rays/work.h"

namespace inr::kernels {

void CpuKernels::Run(const RayWork& work) const {
  const int64_t per_task = std::clamp<int64_t>(work.count / (4 * compute_.pool->threads()), 128, 2048);
  const auto run = [&](const auto& shared) {
    compute_.ParallelFor(CeilDiv(work.count, per_task), [&](int64_t task) {
      // No store can change a copy's members, so they stay in registers.
      const auto operation = shared;
      const auto end = static_cast<int32_t>(std::min<int64_t>(work.count, (task + 1) * per_task));
      for (auto i = static_cast<int32_t>(task * per_task); i < end; ++i) operation(i);
    });
  };
  std::visit(run, work.operation);
}

}  // namespace inr::kernels
