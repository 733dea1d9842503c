// Checks of the fields that several requests share. Each error is INVALID_ARGUMENT, and names its field.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/map.h"
#include "google/protobuf/message_lite.h"
#include "inr/v1/signal.pb.h"

#include "server/base/status.h"

namespace inr {

// An empty name passes: it asks for a unique one.
absl::Status CheckModelName(std::string_view field, std::string_view name);

absl::Status CheckLabels(const google::protobuf::Map<std::string, std::string>& labels);

// Refuses a part of a record that is too large for the record to be sent in one message.
absl::Status CheckFitsInRecord(std::string_view what, const google::protobuf::MessageLite& part);

// Refuses an upload of weights where samples are needed.
absl::Status CheckIsPicture(std::string_view field, const v1::Signal& signal);

absl::StatusOr<absl::Duration> ParseTtl(const google::protobuf::Duration& ttl);

// Checks the labels and the `ttl` of a request that stores something. Returns the latter, infinite if it is unset.
template <typename Request>
absl::StatusOr<absl::Duration> CheckLabelsAndTtl(const Request& request) {
  INR_RETURN_IF_ERROR(CheckLabels(request.labels()));
  return request.has_ttl() ? ParseTtl(request.ttl()) : absl::InfiniteDuration();
}

// The level of detail that a request asks for, which only its model can check.
template <typename Request>
std::optional<int> LevelOf(const Request& request) {
  return request.has_level() ? std::optional(request.level()) : std::nullopt;
}

}  // namespace inr
