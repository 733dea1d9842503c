#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

#include "server/base/byte_sink.h"

namespace inr::client {

// The bytes of a file to send. They need not be in memory.
class Content {
 public:
  // Gives the same bytes every time it is called.
  using Writer = std::function<absl::Status(ByteSink)>;

  // The bytes must outlive it.
  template <std::convertible_to<std::string_view> Bytes>
  Content(const Bytes& bytes)  // NOLINT(google-explicit-constructor)
      : writer_([view = std::string_view(bytes)](ByteSink sink) { return sink(view); }) {}
  explicit Content(Writer writer) : writer_(std::move(writer)) {}

  absl::Status WriteTo(ByteSink sink) const { return writer_(sink); }

 private:
  Writer writer_;
};

}  // namespace inr::client
