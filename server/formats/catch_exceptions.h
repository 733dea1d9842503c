#pragma once

#include <exception>
#include <new>

#include "absl/status/status.h"

#include "server/base/status.h"

namespace inr {

// The Status or StatusOr that `function` returns, or an error for what it throws.
template <typename Function>
auto CatchExceptions(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory for the picture");
  } catch (const std::exception& error) {
    return absl::InternalError(Quoted(error.what()));
  }
}

}  // namespace inr
