#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace inr {

// Where to listen.
struct Address {
  // Reads HOST:PORT, with an IPv6 host in brackets.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string ToString() const;
  bool IsLoopback() const;

  std::string host = "127.0.0.1";
  int port = 0;  // 0 asks for any free port.
};

}  // namespace inr
