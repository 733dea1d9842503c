// What every gRPC call goes through: admission, cancellation, errors and metrics.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

#include "server/api/call.h"
#include "server/api/slots.h"
#include "server/base/status.h"
#include "server/metrics/metrics.h"
#include "server/storage/clock.h"

namespace inr {

// The calls that one server has in progress. Thread-safe.
class Calls {
 public:
  // Of each kind, so that long streams never crowd out short calls.
  static constexpr int kMaxCalls = 256;
  // A stream is cancelled once it has waited this long for its client to send or to read.
  static constexpr absl::Duration kMaxStall = absl::Minutes(5);

  Calls(Metrics& metrics, Clock clock) : metrics_(metrics), clock_(std::move(clock)) {}

  // From now on, calls end with UNAVAILABLE.
  void Stop() { stopping_ = true; }
  void CancelStalled();

 private:
  friend class Call;
  friend class Method;

  absl::Status CheckServing() const;

  Metrics& metrics_;
  const Clock clock_;
  std::atomic<bool> stopping_ = false;
  Slots unary_{kMaxCalls, "unary calls"};
  Slots streams_{kMaxCalls, "streams"};
  absl::Mutex mutex_;
  // The streams that are inside a read or a write, and since when.
  absl::flat_hash_map<grpc::ServerContext*, absl::Time> waiting_ ABSL_GUARDED_BY(mutex_);
};

// One call, for the length of its handler. It never reads and writes at the same time.
class Call final : public Caller {
 public:
  Call(Calls& calls, grpc::ServerContext& context) : calls_(calls), context_(context) {}

  absl::Status CheckActive() const override;

  // A Receiver on `stream`.
  template <typename Stream>
  auto ReceiverOn(Stream& stream) {
    return [this, &stream](auto& request) { return Transfer([&] { return stream.Read(&request); }); };
  }

  // A Sender on `stream`.
  template <typename Stream>
  auto SenderOn(Stream& stream) {
    return [this, &stream](const auto& response) {
      INR_RETURN_IF_ERROR(calls_.CheckServing());
      return Transfer([&] { return stream.Write(response); }) ? absl::OkStatus() : Gone();
    };
  }

 private:
  bool Transfer(absl::FunctionRef<bool()> read_or_write);
  absl::Status Gone() const;

  Calls& calls_;
  grpc::ServerContext& context_;
};

// One RPC of a service. Thread-safe.
class Method {
 public:
  enum class Kind : uint8_t {
    kUnary,
    kStream,
    kAlwaysAdmitted,  // For what relieves an overloaded server.
  };

  // `name` is a constant.
  Method(Calls& calls, std::string_view name, Kind kind = Kind::kUnary);

  grpc::Status Serve(grpc::ServerContext* context, absl::FunctionRef<absl::Status(Call&)> handler);

 private:
  absl::Status Admit(Call& call, absl::FunctionRef<absl::Status(Call&)> handler);

  Calls& calls_;
  std::string_view name_;
  Kind kind_;
  Metrics::Method metrics_;
};

}  // namespace inr
