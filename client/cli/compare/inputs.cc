#include "client/cli/compare/inputs.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "utf8_validity.h"

#include "client/cpp/local_files.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

namespace fs = std::filesystem;

bool IsFolder(const fs::path& path) {
  std::error_code ignored;  // Reading the file reports it.
  return fs::is_directory(path, ignored);
}

// Whether it is a folder that stands for the pictures in it, and not a scene's.
bool IsCollection(const fs::path& path) {
  std::error_code ignored;
  const auto has_cameras = [](const fs::path& entry) {
    return client::KindOfSceneFile(entry) == client::SceneFile::kCameras || entry.filename() == "sparse" ||
           entry.filename() == "colmap";
  };
  return IsFolder(path) && std::none_of(fs::directory_iterator(path, ignored), fs::directory_iterator(), has_cameras);
}

absl::StatusOr<std::vector<fs::path>> PicturesIn(const std::string& folder) {
  constexpr std::string_view kExtensions[] = {".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".exr", ".npy"};
  std::error_code error;
  std::vector<fs::path> pictures;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    const bool known = std::ranges::count(kExtensions, absl::AsciiStrToLower(path.extension().string())) > 0;
    if (known && !path.filename().string().starts_with('.') && !IsFolder(path)) pictures.push_back(path);
  }
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot read ", Quoted(folder)));
  if (pictures.empty()) return Invalid("the folder ", Quoted(folder), " holds no pictures");
  std::ranges::sort(pictures);
  return pictures;
}

fs::path WithoutLastSlash(const fs::path& path) { return path.has_filename() ? path : path.parent_path(); }

std::string Printable(const std::string& name) {
  const bool plain = utf8_range::IsStructurallyValid(name) && std::ranges::none_of(name, absl::ascii_iscntrl);
  return plain ? name : absl::CHexEscape(name);
}

absl::Status AddReferences(const std::string& reference, std::vector<Input>& inputs) {
  if (!IsCollection(reference)) {
    if (inputs.size() > 1) return Invalid("--reference: ", inputs.size(), " inputs need a folder with one for each");
    inputs.front().reference = reference;
    return absl::OkStatus();
  }
  INR_ASSIGN_OR_RETURN(const std::vector<fs::path> candidates, PicturesIn(reference));
  for (Input& input : inputs) {
    const fs::path stem = fs::path(input.path).stem();
    if (const auto count = std::ranges::count(candidates, stem, &fs::path::stem); count != 1) {
      return Invalid("--reference: ", Quoted(reference), " holds ", count, " pictures named ", Quoted(stem.string()),
                     ", but must hold one");
    }
    input.reference = std::ranges::find(candidates, stem, &fs::path::stem)->string();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Input>> FindInputs(const std::vector<std::string>& paths,
                                              const std::optional<std::string>& reference) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    INR_ASSIGN_OR_RETURN(const std::vector<fs::path> found,
                         IsCollection(path) ? PicturesIn(path) : std::vector{WithoutLastSlash(path)});
    files.insert(files.end(), found.begin(), found.end());
  }
  std::set<fs::path> seen;
  std::vector<Input> inputs;
  for (const fs::path& file : files) {
    if (!seen.insert(file.lexically_normal()).second)
      return Invalid("INPUT: ", Quoted(file.string()), " is given twice");
    const bool has_namesake = std::ranges::count(files, file.filename(), &fs::path::filename) > 1;
    inputs.push_back({.name = Printable(has_namesake ? file : file.filename()), .path = file});
  }
  if (reference) INR_RETURN_IF_ERROR(AddReferences(*reference, inputs));
  return inputs;
}

}  // namespace inr::cli
