#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

#include "server/api/call.h"
#include "server/base/limits.h"
#include "server/base/status.h"

namespace inr {

// Cuts a file that comes in pieces of any size into the `chunk` fields of a stream's messages.
template <typename Response>
class ChunkSender {
 public:
  explicit ChunkSender(Sender<Response> send) : send_(send) {}

  absl::Status Append(std::string_view bytes) {
    std::string& chunk = *response_.mutable_chunk();
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, limits::kChunkBytes - chunk.size());
      chunk.append(piece);
      bytes.remove_prefix(piece.size());
      if (chunk.size() == limits::kChunkBytes) INR_RETURN_IF_ERROR(Flush());
    }
    return absl::OkStatus();
  }

  // Sends what is left.
  absl::Status Flush() {
    if (response_.chunk().empty()) return absl::OkStatus();
    INR_RETURN_IF_ERROR(send_(response_));
    response_.mutable_chunk()->clear();
    return absl::OkStatus();
  }

 private:
  Sender<Response> send_;
  Response response_;
};

}  // namespace inr
