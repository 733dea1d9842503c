#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace inr {

// A ByteSink that keeps what it is given.
inline auto AppendTo(std::string& file) {
  return [&file](std::string_view bytes) {
    file.append(bytes);
    return absl::OkStatus();
  };
}

}  // namespace inr
