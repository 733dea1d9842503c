// Checks of the fields that several requests share. Each error is INVALID_ARGUMENT, and names its field.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/map.h"
#include "google/protobuf/message_lite.h"

#include "server/base/status.h"

namespace inr {

// An empty name passes: it asks for a unique one.
absl::Status CheckModelName(std::string_view field, std::string_view name);

absl::Status CheckLabels(const google::protobuf::Map<std::string, std::string>& labels);

// Refuses a part of a record that is too large for the record to be sent in one message.
absl::Status CheckFitsInRecord(std::string_view what, const google::protobuf::MessageLite& part);

absl::StatusOr<absl::Duration> ParseTtl(const google::protobuf::Duration& ttl);

// Checks the labels and the `ttl` of a request that stores something. Returns the latter, infinite if it is unset.
template <typename Request>
absl::StatusOr<absl::Duration> CheckLabelsAndTtl(const Request& request) {
  INR_RETURN_IF_ERROR(CheckLabels(request.labels()));
  return request.has_ttl() ? ParseTtl(request.ttl()) : absl::InfiniteDuration();
}

}  // namespace inr
