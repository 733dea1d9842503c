#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

#define INR_RETURN_IF_ERROR(expression)                                              \
  do {                                                                               \
    if (absl::Status inr_status = (expression); !inr_status.ok()) return inr_status; \
  } while (false)

#define INR_CONCAT_TOKENS(a, b) a##b
#define INR_CONCAT(a, b) INR_CONCAT_TOKENS(a, b)
#define INR_ASSIGN_OR_RETURN_AS(result, declaration, ...) \
  auto result = (__VA_ARGS__);                            \
  if (!result.ok()) return result.status();               \
  declaration = *std::move(result)

// INR_ASSIGN_OR_RETURN(const Array array, Decode(bytes));
#define INR_ASSIGN_OR_RETURN(declaration, ...) \
  INR_ASSIGN_OR_RETURN_AS(INR_CONCAT(inr_result_, __LINE__), declaration, __VA_ARGS__)

namespace inr {

// INVALID_ARGUMENT with the pieces joined. Name the field, its value and what is allowed.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// The same error with "`context`: " before its message.
inline absl::Status Annotate(const absl::Status& status, std::string_view context) {
  return status.ok() ? status : absl::Status(status.code(), absl::StrCat(context, ": ", status.message()));
}

// A user's text for a message or a log line: quoted, on one line, and cut short.
inline std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 160;
  const bool cut = text.size() > kMaxBytes;
  return absl::StrCat("\"", cut ? absl::CHexEscape(text.substr(0, kMaxBytes)) : absl::Utf8SafeCHexEscape(text),
                      cut ? "...\"" : "\"");
}

}  // namespace inr
