#include "server/rpc/calls.h"

#include <chrono>
#include <exception>
#include <new>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/log/absl_log.h"

namespace inr {
namespace {

// Status text travels as metadata, where 8 KB may be refused and a byte may take three.
constexpr size_t kMaxMessageBytes = 1024;

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  std::string_view message = status.message().substr(0, status.message().find('\n'));
  if (message.size() > kMaxMessageBytes) {
    size_t end = kMaxMessageBytes;
    while (end > 0 && (message[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
    message = message.substr(0, end);
  }
  return {static_cast<grpc::StatusCode>(status.code()), std::string(message)};
}

}  // namespace

void Calls::CancelStalled() {
  const absl::Time now = clock_();
  const absl::MutexLock lock(mutex_);
  for (const auto& [context, since] : waiting_) {
    if (now - since >= kMaxStall) context->TryCancel();
  }
}

absl::Status Calls::CheckServing() const {
  return stopping_ ? absl::UnavailableError("the server is shutting down") : absl::OkStatus();
}

absl::Status Call::CheckActive() const {
  INR_RETURN_IF_ERROR(calls_.CheckServing());
  return context_.IsCancelled() ? Gone() : absl::OkStatus();
}

bool Call::Transfer(absl::FunctionRef<bool()> read_or_write) {
  {
    const absl::Time now = calls_.clock_();
    const absl::MutexLock lock(calls_.mutex_);
    calls_.waiting_[&context_] = now;
  }
  const absl::Cleanup stop_waiting = [this] {
    const absl::MutexLock lock(calls_.mutex_);
    calls_.waiting_.erase(&context_);
  };
  return read_or_write();
}

absl::Status Call::Gone() const {
  return context_.deadline() <= std::chrono::system_clock::now()
             ? absl::DeadlineExceededError("the deadline has passed")
             : absl::CancelledError("the caller has left");
}

Method::Method(Calls& calls, std::string_view name, Kind kind)
    : calls_(calls), name_(name), kind_(kind), metrics_(calls.metrics_, name) {}

grpc::Status Method::Serve(grpc::ServerContext* context, absl::FunctionRef<absl::Status(Call&)> handler) {
  const auto start = std::chrono::steady_clock::now();
  Call call(calls_, *context);
  absl::Status status;
  try {
    status = Admit(call, handler);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the server is out of memory");
  } catch (const std::exception& exception) {
    status = absl::InternalError(exception.what());
  }
  ABSL_LOG_IF(ERROR, absl::IsInternal(status) || absl::IsDataLoss(status) || absl::IsUnknown(status))
      << name_ << ": " << status;
  metrics_.Record(status.code(), absl::FromChrono(std::chrono::steady_clock::now() - start));
  return ToGrpc(status);
}

absl::Status Method::Admit(Call& call, absl::FunctionRef<absl::Status(Call&)> handler) {
  if (kind_ == Kind::kAlwaysAdmitted) return handler(call);
  INR_RETURN_IF_ERROR(calls_.CheckServing());
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, (kind_ == Kind::kStream ? calls_.streams_ : calls_.unary_).Take());
  return handler(call);
}

}  // namespace inr
