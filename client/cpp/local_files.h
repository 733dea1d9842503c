// Files and folders on this machine, as what the API takes. Errors name the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "client/cpp/content.h"
#include "server/base/byte_sink.h"

namespace inr::client {

// Passes a file or a pipe to `sink`, in pieces.
absl::Status ReadInPieces(const std::filesystem::path& path, ByteSink sink);

// These two go by the name alone.
enum class SceneFile : uint8_t { kOther, kCameras, kPicture, kPoints };
SceneFile KindOfSceneFile(const std::filesystem::path& path);
bool NamesArchive(const std::filesystem::path& path);

// Whether `path` is a folder, an archive or a transforms*.json.
bool NamesScene(const std::filesystem::path& path);

// The files under `folder` that a scene's reader may want, as sorted paths from it. Links are followed, except into a
// folder that the link is itself in. Hidden files and folders are left out.
absl::StatusOr<std::vector<std::string>> SceneFilesIn(const std::filesystem::path& folder);

// What to upload for `path`. A folder, or a transforms*.json in it, goes as a tar of its scene's files, whose bytes
// depend on their names and contents alone. Only a pipe is held in memory.
absl::StatusOr<Content> ContentAt(const std::filesystem::path& path);

}  // namespace inr::client
