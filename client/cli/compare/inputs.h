// Finds the files that a comparison fits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace inr::cli {

struct Input {
  std::string name;  // For reports: unique, valid UTF-8, and on one line.
  std::string path;
  std::optional<std::string> reference;  // A path.
};

// A folder among `paths` is a scene if it has cameras, and otherwise stands for the pictures directly in it, by name.
// `reference` is a file or a scene for a single input, or a folder with a picture of the same stem for each.
absl::StatusOr<std::vector<Input>> FindInputs(const std::vector<std::string>& paths,
                                              const std::optional<std::string>& reference);

}  // namespace inr::cli
