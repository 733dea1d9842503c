// Files that arrive as a stream of messages: a header in the first, and a chunk in any.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/signal.pb.h"

#include "server/api/call.h"
#include "server/base/byte_sink.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/storage/blobs.h"

namespace inr {

absl::Status CheckFileHeader(const v1::FileHeader& file, int64_t most_bytes);
// Only an archive may pass limits::kUploadBytes. Gathers the file's first bytes in `head`, to tell from them.
absl::Status CheckSizeForKind(const v1::FileHeader& file, std::string_view chunk, std::string& head);
// OK if the header gives no digest.
absl::Status CheckDigest(const v1::FileHeader& file, std::string_view sha256);

// Reads the first message and checks its header.
template <typename Request>
absl::StatusOr<Request> BeginUpload(Receiver<Request> receive, int64_t most_bytes = limits::kUploadBytes) {
  Request first;
  if (!receive(first) || !first.has_file()) return Invalid("file: the first message must set it");
  INR_RETURN_IF_ERROR(CheckFileHeader(first.file(), most_bytes));
  return first;
}

// Passes every chunk to `sink`. A stream that is cut off looks like one that has ended, so only the announced size
// tells them apart. The digest is left to the caller.
template <typename Request>
absl::Status ReceiveChunks(const Caller& caller, const Request& first, Receiver<Request> receive, ByteSink sink) {
  const int64_t announced = first.file().size_bytes();
  int64_t received = 0;
  std::string head;
  const auto accept = [&](std::string_view chunk) {
    received += std::ssize(chunk);
    if (received > announced) return Invalid("file.size_bytes: more than the announced ", announced, " bytes arrived");
    INR_RETURN_IF_ERROR(CheckSizeForKind(first.file(), chunk, head));
    return sink(chunk);
  };
  INR_RETURN_IF_ERROR(accept(first.chunk()));
  for (Request next; receive(next);) INR_RETURN_IF_ERROR(accept(next.chunk()));
  INR_RETURN_IF_ERROR(caller.CheckActive());
  if (received < announced) {
    return Invalid("file.size_bytes: only ", received, " of the announced ", announced, " bytes arrived");
  }
  return absl::OkStatus();
}

// Receives the file into a synced draft, if its size and digest are as announced.
template <typename Request>
absl::StatusOr<std::unique_ptr<Draft>> ReceiveDraft(const Caller& caller, const Request& first,
                                                    Receiver<Request> receive, Blobs& blobs) {
  INR_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft,
                       blobs.Write([&](ByteSink sink) { return ReceiveChunks(caller, first, receive, sink); }));
  INR_RETURN_IF_ERROR(CheckDigest(first.file(), draft->sha256()));
  INR_RETURN_IF_ERROR(draft->Sync());
  return draft;
}

}  // namespace inr
