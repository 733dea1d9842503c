// The files that `inr render` writes of a scene.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "inr/v1/query.pb.h"

#include "client/cli/files.h"

namespace inr::cli {

// Turns frames' names, which may be any text, into the stems of files in one folder. No two are alike in any letter
// case. A frame is called after its file, or by its number if it has no name. Once two frames from different folders
// share a name, every frame is called after its folder too: train_r_0 and test_r_0.
class FrameNames {
 public:
  // Names the next of `frames`. That may change earlier stems.
  void Add(std::string_view name, int frames);
  const std::vector<std::string>& stems() const { return stems_; }

 private:
  struct Frame {
    std::string folder;
    std::string stem;
  };

  void Assign(const Frame& frame);

  std::vector<Frame> frames_;
  std::map<std::string, std::string> folder_by_stem_;
  bool with_folders_ = false;
  std::vector<std::string> stems_;
  std::set<std::string> taken_;
};

// Writes the parts of a RenderViews call as NAME.png, NAME.depth.npy and so on, and their cameras as transforms.json.
class ViewFolder {
 public:
  explicit ViewFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Refuses a folder whose transforms.json is not an earlier render's, since it would be replaced.
  absl::Status Check() const;

  // Completes the part before.
  absl::Status Begin(const v1::RenderViewsResponse::Part& part);
  absl::Status Append(std::string_view bytes);
  absl::Status Finish();

 private:
  absl::Status AddFrame(const v1::Camera& camera, int frames);
  absl::Status CompletePart();

  std::filesystem::path folder_;
  FrameNames names_;
  std::vector<v1::Camera> cameras_;
  std::set<std::string> suffixes_;
  std::optional<OutputFile> file_;
};

}  // namespace inr::cli
