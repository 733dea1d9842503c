// Matchers for Status and StatusOr. conda-forge's Abseil is built without its own.
#pragma once

#include <string>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"

namespace inr {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches this code, with a message that contains `text`.
inline auto FailsWith(absl::StatusCode code, const std::string& text = "") {
  return testing::ResultOf(
      "status", [](const auto& result) { return StatusOf(result).ToString(); },
      testing::AllOf(testing::StartsWith(absl::StatusCodeToString(code)), testing::HasSubstr(text)));
}

inline auto IsOk() { return FailsWith(absl::StatusCode::kOk); }

// The value of a step that a test relies on and does not examine.
template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result.status());
  return *std::move(result);
}

}  // namespace inr
