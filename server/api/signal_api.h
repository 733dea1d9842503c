#pragma once

#include "absl/status/status.h"
#include "inr/v1/signal.pb.h"

#include "server/api/api_context.h"
#include "server/api/call.h"

namespace inr {

class SignalApi {
 public:
  explicit SignalApi(const ApiContext& context) : context_(context) {}

  absl::Status Upload(const Caller& caller, Receiver<v1::UploadSignalRequest> receive,
                      v1::UploadSignalResponse& response);
  absl::Status Get(const v1::GetSignalRequest& request, v1::GetSignalResponse& response);
  absl::Status List(const v1::ListSignalsRequest& request, v1::ListSignalsResponse& response);
  absl::Status Delete(const v1::DeleteSignalRequest& request);

 private:
  const ApiContext& context_;
};

}  // namespace inr
