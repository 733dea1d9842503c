#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

#include "server/storage/blob_store.h"

namespace inr {

// Keeps each blob as a file in `folder`, which is created if need be. Blobs are read by mapping them into memory.
absl::StatusOr<std::unique_ptr<BlobStore>> OpenLocalBlobStore(const std::filesystem::path& folder);

}  // namespace inr
