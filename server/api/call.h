// What the API needs from the front end that carries a call.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace inr {

class Caller {
 public:
  // How often a call that waits for something asks whether its caller still does.
  static constexpr absl::Duration kCheckInterval = absl::Milliseconds(100);

  virtual ~Caller() = default;

  // An error if the call should end: the caller has left, or the server is stopping. Thread-safe.
  virtual absl::Status CheckActive() const = 0;
};

// Reads the next message of a stream. False once the stream has ended, cleanly or not.
template <typename Request>
using Receiver = absl::FunctionRef<bool(Request&)>;

// Writes a message, or fails if the call should end. Any thread may call it, but only one at a time.
template <typename Response>
using Sender = absl::FunctionRef<absl::Status(const Response&)>;

}  // namespace inr
