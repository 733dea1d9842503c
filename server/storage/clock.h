#pragma once

#include <cstdint>
#include <functional>

#include "absl/time/time.h"
#include "google/protobuf/timestamp.pb.h"
#include "google/protobuf/util/time_util.h"

namespace inr {

// Tells the time, from any thread: absl::Now, except in tests.
using Clock = std::function<absl::Time()>;

inline google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  return google::protobuf::util::TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(time));
}

inline absl::Time ToTime(const google::protobuf::Timestamp& timestamp) {
  return absl::FromUnixMicros(google::protobuf::util::TimeUtil::TimestampToMicroseconds(timestamp));
}

// Makes a signal, job or model expire `ttl` after `now`. An infinite `ttl` leaves its `expire_time` unset.
template <typename Record>
void SetExpiry(Record& record, absl::Time now, absl::Duration ttl) {
  record.clear_expire_time();
  if (ttl != absl::InfiniteDuration()) *record.mutable_expire_time() = ToTimestamp(now + ttl);
}

// For a record's `expire_time` column: the largest int64_t if it never expires.
template <typename Record>
int64_t ExpiryMicros(const Record& record) {
  return absl::ToUnixMicros(record.has_expire_time() ? ToTime(record.expire_time()) : absl::InfiniteFuture());
}

}  // namespace inr
