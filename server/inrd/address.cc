#include "server/inrd/address.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

#include "server/base/status.h"

namespace inr {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  int port = 0;
  if (colon == text.npos || host.empty() || (!bracketed && absl::StrContains(host, ':')) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return Invalid(Quoted(text), " must be HOST:PORT with a port from 0 to 65535, such as 127.0.0.1:50051 or [::1]:0");
  }
  return Address{std::string(host), port};
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool Address::IsLoopback() const { return host == "localhost" || host == "::1" || host.starts_with("127."); }

}  // namespace inr
