// The sizes past which a request is refused. docs/api.md and docs/formats.md list them for users.
#pragma once

#include <cstdint>

namespace inr::limits {

inline constexpr int64_t kUploadBytes = int64_t{1} << 30;
inline constexpr int64_t kPicturePixels = int64_t{1} << 27;
inline constexpr int64_t kPictureSide = int64_t{1} << 16;
// An archive of posed photographs, as it is uploaded and once it is inflated.
inline constexpr int64_t kArchiveBytes = int64_t{16} << 30;
inline constexpr int kArchiveEntries = 1 << 16;
inline constexpr int kSceneViews = 4096;
// Of all a scene's pictures at their full size, which bounds the time that an upload takes to check.
inline constexpr int64_t kScenePixels = int64_t{1} << 35;
// Of all a scene's pictures, as a fit holds them.
inline constexpr int64_t kSceneBytes = int64_t{4} << 30;
inline constexpr int kChannels = 4;
inline constexpr int64_t kTrainedParameters = int64_t{1} << 29;
// Of one of BANF's lattices, which every step evaluates.
inline constexpr int64_t kLatticePoints = int64_t{1} << 24;
// What INCODE's extractor works in.
inline constexpr int64_t kExtractorBytes = int64_t{4} << 30;
inline constexpr int64_t kBatchSize = int64_t{1} << 24;
// Samples per step times the network's parameters.
inline constexpr int64_t kStepProducts = int64_t{1} << 38;
inline constexpr int64_t kRenderSide = int64_t{1} << 18;
inline constexpr int64_t kRenderPixels = int64_t{1} << 32;
// What a gRPC client or server with default settings can receive.
inline constexpr int64_t kMessageBytes = int64_t{4} << 20;
// The size that streams are cut to.
inline constexpr int64_t kChunkBytes = int64_t{1} << 20;

}  // namespace inr::limits
