#include "server/api/upload.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "server/formats/scene.h"

namespace inr {

absl::Status CheckFileHeader(const v1::FileHeader& file, int64_t most_bytes) {
  if (file.size_bytes() < 1) return Invalid("file.size_bytes: ", file.size_bytes(), " announces an empty file");
  if (file.size_bytes() > most_bytes) {
    return Invalid("file.size_bytes: ", file.size_bytes(), " is over the limit of ", most_bytes);
  }
  const std::string& digest = file.sha256();
  if (!digest.empty() && (digest.size() != 64 || !std::ranges::all_of(digest, absl::ascii_isxdigit))) {
    return Invalid("file.sha256: ", Quoted(digest), " is not 64 hexadecimal digits");
  }
  return absl::OkStatus();
}

absl::Status CheckSizeForKind(const v1::FileHeader& file, std::string_view chunk, std::string& head) {
  constexpr size_t kHeadBytes = 512;
  if (file.size_bytes() <= limits::kUploadBytes) return absl::OkStatus();
  head += chunk.substr(0, kHeadBytes - head.size());
  if (head.size() < kHeadBytes || IsSceneArchive(head)) return absl::OkStatus();
  return Invalid("file.size_bytes: ", file.size_bytes(), " is over the limit of ", limits::kUploadBytes,
                 " for a file that is not a scene's archive");
}

absl::Status CheckDigest(const v1::FileHeader& file, std::string_view sha256) {
  if (file.sha256().empty() || absl::EqualsIgnoreCase(file.sha256(), sha256)) return absl::OkStatus();
  return Invalid("file.sha256: ", file.sha256(), " was announced, but what arrived has ", sha256);
}

}  // namespace inr
