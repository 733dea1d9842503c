#include "server/tensors/guarded.h"

#include <new>
#include <stdexcept>
#include <string_view>

#include "ATen/Parallel.h"
#include "absl/base/call_once.h"
#include "absl/log/absl_log.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "c10/util/Exception.h"

namespace inr {

void UseLibTorchOnThisThread() {
  // The first call sets the process-wide count, which each thread must then adopt for OpenMP and MKL.
  static absl::once_flag once;
  absl::call_once(once, at::set_num_threads, 1);
  at::internal::lazy_init_num_threads();
}

absl::Status StatusFromException(const std::exception& exception) {
  const std::string_view text = exception.what();
  if (dynamic_cast<const std::invalid_argument*>(&exception) != nullptr) return absl::InvalidArgumentError(text);
  if (dynamic_cast<const std::overflow_error*>(&exception) != nullptr) return absl::OutOfRangeError(text);
  ABSL_LOG(ERROR) << "The engine failed: " << text;
  // Only LibTorch's own allocator throws the typed error.
  if (dynamic_cast<const c10::OutOfMemoryError*>(&exception) != nullptr || absl::StrContains(text, ": out of memory") ||
      absl::StrContains(text, "CUBLAS_STATUS_ALLOC_FAILED")) {
    return absl::ResourceExhaustedError("the GPU is out of memory");
  }
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr || absl::StrContains(text, "can't allocate memory")) {
    return absl::ResourceExhaustedError("the server is out of memory");
  }
  return absl::InternalError(
      absl::StrCat("the engine failed: ", text.substr(0, std::min<size_t>(text.find('\n'), 300))));
}

}  // namespace inr
