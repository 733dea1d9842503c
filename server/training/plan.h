// Turns what a user asked for into a complete recipe. Cheap, thread-safe, and free of LibTorch headers.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/architecture.pb.h"
#include "inr/v1/array.pb.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/options.pb.h"

#include "server/tensors/device.h"

namespace inr {

// What a budget buys depends on it, and so do the defaults.
enum class Processor : uint8_t { kCpu, kGpu };
inline Processor ProcessorOf(const Device& device) { return device.is_gpu() ? Processor::kGpu : Processor::kCpu; }

// Checks `requested` and fills in every default for a signal on `domain`. In the result, `architecture` is what `auto`
// chose. INVALID_ARGUMENT names the option, its value and what is allowed.
absl::StatusOr<v1::FitOptions> PlanFit(const v1::FitOptions& requested, const v1::Domain& domain,
                                       Processor processor = Processor::kCpu);

// The same for a fit that starts from the weights of `start`, whose architecture, encoding and network it keeps.
absl::StatusOr<v1::FitOptions> PlanContinuedFit(const v1::FitOptions& requested, const v1::Domain& domain,
                                                const v1::Model& start, Processor processor = Processor::kCpu);

std::vector<v1::Architecture> ListArchitectures();

}  // namespace inr
