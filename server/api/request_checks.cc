#include "server/api/request_checks.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace inr {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxLabels = 64;
constexpr size_t kMaxLabelValueBytes = 1024;
// Leaves room in a message for labels, options and everything else in a record.
constexpr size_t kMaxPartBytes = size_t{3} << 20;
constexpr absl::Duration kMaxTtl = absl::Hours(24 * 36525);

}  // namespace

absl::Status CheckModelName(std::string_view field, std::string_view name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-'; };
  if (name.empty() ||
      (name.size() <= kMaxNameBytes && absl::ascii_isalnum(name[0]) && std::ranges::all_of(name, allowed))) {
    return absl::OkStatus();
  }
  return Invalid(field, ": ", Quoted(name), " must be 1 to ", kMaxNameBytes,
                 " letters, digits, '.', '_' and '-', beginning with a letter or digit");
}

absl::Status CheckLabels(const google::protobuf::Map<std::string, std::string>& labels) {
  if (labels.size() > kMaxLabels) return Invalid("labels: there are ", labels.size(), "; the limit is ", kMaxLabels);
  for (const auto& [key, value] : labels) {
    if (key.empty() || key.size() > kMaxNameBytes) {
      return Invalid("labels: the key ", Quoted(key), " must have 1 to ", kMaxNameBytes, " bytes");
    }
    if (value.size() > kMaxLabelValueBytes) {
      return Invalid("labels: the value of ", Quoted(key), " has ", value.size(), " bytes; the limit is ",
                     kMaxLabelValueBytes);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckFitsInRecord(std::string_view what, const google::protobuf::MessageLite& part) {
  const size_t size = part.ByteSizeLong();
  return size <= kMaxPartBytes ? absl::OkStatus()
                               : Invalid(what, " takes ", size, " bytes; the limit is ", kMaxPartBytes);
}

absl::Status CheckIsPicture(std::string_view field, const v1::Signal& signal) {
  return signal.has_domain() ? absl::OkStatus()
                             : Invalid(field, ": the file holds ", signal.format(), " weights, but must be a picture");
}

absl::StatusOr<absl::Duration> ParseTtl(const google::protobuf::Duration& ttl) {
  const absl::Duration duration = absl::Seconds(ttl.seconds()) + absl::Nanoseconds(ttl.nanos());
  if (duration <= absl::ZeroDuration() || duration > kMaxTtl) {
    return Invalid("ttl: ", absl::FormatDuration(duration), " must be positive, and at most 100 years");
  }
  return duration;
}

}  // namespace inr
