// The shapes of call that Client is made of. Private to the library.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"

#include "client/cpp/client.h"
#include "server/base/limits.h"
#include "server/base/sha256.h"
#include "server/base/status.h"

namespace inr::client {

// Paces the retries of one operation.
class Backoff {
 public:
  explicit Backoff(absl::Duration patience) : patience_(patience) {}

  // Waits and returns true if a call that ended with `status` should be made again. The patience runs from the first
  // failure.
  bool Retry(const absl::Status& status) {
    if (!absl::IsUnavailable(status)) return false;
    give_up_time_ = std::min(give_up_time_, absl::Now() + patience_);
    if (absl::Now() >= give_up_time_) return false;
    absl::SleepFor(pause_);
    pause_ = std::min(2 * pause_, absl::Milliseconds(250));
    return true;
  }

 private:
  absl::Duration patience_;
  absl::Duration pause_ = absl::Milliseconds(25);
  absl::Time give_up_time_ = absl::InfiniteFuture();
};

// The context of one call, which a stop cancels.
class Call {
 public:
  Call(std::string_view address, const std::stop_token& stop) : address_(address), on_stop_(stop, Cancel{&context_}) {}

  grpc::ClientContext* context() { return &context_; }

  absl::Status Outcome(const grpc::Status& status) const {
    const absl::Status outcome(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
    return absl::IsUnavailable(outcome) ? Annotate(outcome, absl::StrCat("the server at ", address_, " is unavailable"))
                                        : outcome;
  }

  // Passes each Response of `stream` to `handle`, and finishes the call. An error from `handle` cancels it.
  template <typename Response, typename Stream, typename Handler>
  absl::Status ReadAll(Stream& stream, const Handler& handle) {
    absl::Status status = ReadUntilEnd<Response>(stream, handle);
    status.Update(Outcome(stream.Finish()));
    return status;
  }

  // ReadAll without finishing the call, for when another thread may still be writing.
  template <typename Response, typename Stream, typename Handler>
  absl::Status ReadUntilEnd(Stream& stream, const Handler& handle) {
    absl::Status status;
    for (Response response; status.ok() && stream.Read(&response);) status = handle(response);
    if (!status.ok()) context_.TryCancel();
    return status;
  }

 private:
  struct Cancel {
    grpc::ClientContext* context;
    void operator()() const { context->TryCancel(); }
  };

  std::string_view address_;
  grpc::ClientContext context_;
  std::stop_callback<Cancel> on_stop_;
};

// Writes `request` with the file's header, and then the file. If the call has ended, finishing it says why. An error is
// the file's own, and cancels the call.
template <typename Request, typename Stream>
absl::Status WriteFile(Call& call, Stream& stream, Request request, const Content& file) {
  // The first message has no chunk, so that a refusal of its fields comes early.
  bool open = stream.Write(request);
  request.Clear();
  std::string& chunk = *request.mutable_chunk();
  absl::Status status = file.WriteTo([&](std::string_view bytes) {
    while (open && !bytes.empty()) {
      const std::string_view piece = bytes.substr(0, limits::kChunkBytes - chunk.size());
      chunk.append(piece);
      bytes.remove_prefix(piece.size());
      if (chunk.size() < limits::kChunkBytes) break;
      open = stream.Write(request);
      chunk.clear();
    }
    return open ? absl::OkStatus() : absl::CancelledError();
  });
  if (open && !status.ok()) {
    call.context()->TryCancel();
    return status;
  }
  if (open && !chunk.empty()) stream.Write(request);
  stream.WritesDone();
  return absl::OkStatus();
}

class Client::Connection {
 public:
  template <typename Stub, typename Request, typename Response>
  using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  enum class Deadline : uint8_t { kCallTimeout, kNone };

  Connection(ClientOptions options, std::shared_ptr<grpc::Channel> channel, std::stop_token stop = {})
      : options_(std::move(options)), channel_(std::move(channel)), stop_(std::move(stop)) {}

  const ClientOptions& options() const { return options_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  bool stop_requested() const { return stop_.stop_requested(); }

  Call NewCall() const { return Call(options_.address, stop_); }

  absl::StatusOr<v1::FileHeader> Measure(const Content& file) const {
    v1::FileHeader header;
    Sha256 digest;
    INR_RETURN_IF_ERROR(file.WriteTo([&](std::string_view bytes) {
      header.set_size_bytes(header.size_bytes() + std::ssize(bytes));
      digest.Update(bytes);
      return stop_requested() ? absl::CancelledError() : absl::OkStatus();
    }));
    header.set_sha256(digest.Finish());
    return header;
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> CallOnce(UnaryMethod<Stub, Request, Response> method, const Request& request,
                                    Deadline deadline = Deadline::kCallTimeout) const {
    Call call = NewCall();
    if (deadline == Deadline::kCallTimeout) {
      call.context()->set_deadline(absl::ToChronoTime(absl::Now() + options_.call_timeout));
    }
    Stub stub(channel_);
    Response response;
    INR_RETURN_IF_ERROR(call.Outcome((stub.*method)(call.context(), request, &response)));
    return response;
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> CallWithRetries(UnaryMethod<Stub, Request, Response> method, const Request& request,
                                           Deadline deadline = Deadline::kCallTimeout) const {
    for (Backoff backoff(options_.retry_time);;) {
      absl::StatusOr<Response> response = CallOnce(method, request, deadline);
      if (!backoff.Retry(response.status())) return response;
    }
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Upload(std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*,
                                                                                               Response*),
                                  Request request, const Content& file) const {
    INR_ASSIGN_OR_RETURN(*request.mutable_file(), Measure(file));
    Call call = NewCall();
    Stub stub(channel_);
    Response response;
    const auto writer = (stub.*method)(call.context(), &response);
    absl::Status status = WriteFile(call, *writer, std::move(request), file);
    status.Update(call.Outcome(writer->Finish()));
    INR_RETURN_IF_ERROR(status);
    return response;
  }

  // Passes each answer to `handle`. Retried only until the first has come.
  template <typename Stub, typename Request, typename Response, typename Handler>
  absl::Status Download(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(grpc::ClientContext*,
                                                                                      const Request&),
                        const Request& request, const Handler& handle) const {
    bool answered = false;
    for (Backoff backoff(options_.retry_time);;) {
      Call call = NewCall();
      Stub stub(channel_);
      absl::Status status =
          call.ReadAll<Response>(*(stub.*method)(call.context(), request), [&](const Response& response) {
            answered = true;
            return handle(response);
          });
      if (answered || !backoff.Retry(status)) return status;
    }
  }

 private:
  ClientOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  std::stop_token stop_;
};

}  // namespace inr::client
