#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

#include "server/storage/database.h"

namespace inr {

// Opens the SQLite file at `path`, creating it and its tables if need be. FAILED_PRECONDITION if a newer version of
// the server wrote it.
absl::StatusOr<std::unique_ptr<Database>> OpenSqliteDatabase(const std::filesystem::path& path);

}  // namespace inr
