#include "server/api/upload.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "server/base/limits.h"

namespace inr {

absl::Status CheckFileHeader(const v1::FileHeader& file) {
  if (file.size_bytes() < 1) return Invalid("file.size_bytes: ", file.size_bytes(), " announces an empty file");
  if (file.size_bytes() > limits::kUploadBytes) {
    return Invalid("file.size_bytes: ", file.size_bytes(), " is over the limit of ", limits::kUploadBytes);
  }
  const std::string& digest = file.sha256();
  if (!digest.empty() && (digest.size() != 64 || !std::ranges::all_of(digest, absl::ascii_isxdigit))) {
    return Invalid("file.sha256: ", Quoted(digest), " is not 64 hexadecimal digits");
  }
  return absl::OkStatus();
}

absl::Status CheckDigest(const v1::FileHeader& file, std::string_view sha256) {
  if (file.sha256().empty() || absl::EqualsIgnoreCase(file.sha256(), sha256)) return absl::OkStatus();
  return Invalid("file.sha256: ", file.sha256(), " was announced, but what arrived has ", sha256);
}

}  // namespace inr
