#include "client/cli/view_folder.h"

#include <algorithm>
#include <format>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

#include "server/base/status.h"

namespace inr::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kCamerasFile[] = "transforms.json";
constexpr std::string_view kSignature = R"("generator": "inr render")";

// Without what a path, a shell or JSON would read as more than a letter.
std::string Safe(std::string text) {
  constexpr size_t kMaxBytes = 100;
  text.resize(utf8_range::SpanStructurallyValid(std::string_view(text).substr(0, kMaxBytes)));
  const auto unsafe = [](unsigned char c) { return c < 0x80 && !absl::ascii_isalnum(c) && c != '-' && c != '.'; };
  std::ranges::replace_if(text, unsafe, '_');
  if (text.starts_with('.') || text.starts_with('-')) text[0] = '_';
  return text;
}

std::string SuffixOf(const v1::RenderViewsResponse::Part& part) {
  if (part.output() == v1::RenderViewsRequest::COLOUR) return ".png";
  return absl::StrCat(".", absl::AsciiStrToLower(v1::RenderViewsRequest::Output_Name(part.output())), ".npy");
}

// As nerfstudio has it, with every digit of each number.
std::string FrameJson(const v1::Camera& camera, std::string_view stem) {
  const bool fisheye = camera.lens() == v1::Camera::FISHEYE;
  const char* model = fisheye ? "OPENCV_FISHEYE" : camera.radial_size() > 3 ? "FULL_OPENCV" : "OPENCV";
  std::string json = std::format(
      R"(    {{"file_path": "{}.png", "camera_model": "{}", "w": {}, "h": {}, "fl_x": {}, "fl_y": {}, "cx": {}, "cy": {})",
      stem, model, camera.width(), camera.height(), camera.fx(), camera.fy(), camera.cx(), camera.cy());
  for (int i = 0; i < camera.radial_size(); ++i) json += std::format(R"(, "k{}": {})", i + 1, camera.radial(i));
  for (int i = 0; i < camera.tangential_size(); ++i) json += std::format(R"(, "p{}": {})", i + 1, camera.tangential(i));
  json += ",\n     \"transform_matrix\": [";
  for (int i = 0; i < camera.camera_to_world_size(); ++i)
    json += std::format("{}{}{}", i % 4 == 0 ? "[" : "", camera.camera_to_world(i), i % 4 == 3 ? "], " : ", ");
  return json + "[0, 0, 0, 1]]}";
}

}  // namespace

void FrameNames::Add(std::string_view name, int frames) {
  const fs::path path = fs::path(absl::StrReplaceAll(name, {{"\\", "/"}})).lexically_normal();
  // Blender's names have no extension, so a dot in one may be part of it.
  const std::string extension = path.extension().string();
  const bool has_extension = extension.size() <= 5 && std::ranges::any_of(extension, absl::ascii_isalpha);
  Frame frame{Safe(path.parent_path().relative_path()), Safe(has_extension ? path.stem() : path.filename())};
  if (frame.stem.empty()) frame.stem = std::format("{:0{}}", frames_.size(), frames > 10'000 ? 5 : 4);
  if (!with_folders_ && folder_by_stem_.emplace(frame.stem, frame.folder).first->second != frame.folder) {
    with_folders_ = true;
    stems_.clear();
    taken_.clear();
    for (const Frame& earlier : frames_) Assign(earlier);
  }
  Assign(frames_.emplace_back(std::move(frame)));
}

void FrameNames::Assign(const Frame& frame) {
  std::string stem = with_folders_ && !frame.folder.empty() ? frame.folder + "_" + frame.stem : frame.stem;
  // Safe() leaves no tilde in a name, so this cannot be another frame's.
  if (!taken_.insert(absl::AsciiStrToLower(stem)).second) absl::StrAppend(&stem, "~", stems_.size());
  stems_.push_back(std::move(stem));
}

absl::Status ViewFolder::Check() const {
  std::error_code ignored;
  if (fs::exists(folder_, ignored) && !fs::is_directory(folder_, ignored))
    return Invalid("--output: ", Quoted(folder_.string()), " is a file, but a scene's views go into a folder");
  const absl::StatusOr<std::string> earlier = ReadFile(folder_ / kCamerasFile);
  if (!earlier.ok() || absl::StrContains(*earlier, kSignature)) return absl::OkStatus();
  return Invalid("--output: ", Quoted(folder_.string()), " holds a scene's ", kCamerasFile,
                 ", which would be replaced; choose another folder");
}

absl::Status ViewFolder::Begin(const v1::RenderViewsResponse::Part& part) {
  INR_RETURN_IF_ERROR(CompletePart());
  if (cameras_.empty() || part.frame() >= std::ssize(cameras_))
    INR_RETURN_IF_ERROR(AddFrame(part.camera(), part.frames()));
  const std::string& suffix = *suffixes_.insert(SuffixOf(part)).first;
  return file_.emplace(folder_ / (names_.stems().back() + suffix)).Open();
}

absl::Status ViewFolder::AddFrame(const v1::Camera& camera, int frames) {
  std::error_code error;
  if (cameras_.empty()) fs::create_directories(folder_, error);
  cameras_.push_back(camera);
  const std::vector<std::string> before = names_.stems();
  names_.Add(camera.name(), frames);
  // In two steps, since one frame's new name may be another's old one.
  for (const bool away : {true, false}) {
    for (size_t i = 0; i < before.size(); ++i) {
      if (before[i] == names_.stems()[i]) continue;
      for (const std::string& suffix : suffixes_) {
        const fs::path aside = folder_ / ("." + before[i] + suffix);
        if (!error && away) fs::rename(folder_ / (before[i] + suffix), aside, error);
        if (!error && !away) fs::rename(aside, folder_ / (names_.stems()[i] + suffix), error);
      }
    }
  }
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot write to ", Quoted(folder_.string())));
}

absl::Status ViewFolder::Append(std::string_view bytes) {
  return file_ ? file_->Append(bytes) : absl::InternalError("the server sent a chunk before its part");
}

absl::Status ViewFolder::CompletePart() { return file_ ? file_->Commit() : absl::OkStatus(); }

absl::Status ViewFolder::Finish() {
  INR_RETURN_IF_ERROR(CompletePart());
  std::vector<std::string> frames(cameras_.size());
  std::ranges::transform(cameras_, names_.stems(), frames.begin(), FrameJson);
  return WriteFile(folder_ / kCamerasFile, absl::StrCat("{\n  ", kSignature, ",\n  \"frames\": [\n",
                                                        absl::StrJoin(frames, ",\n"), "\n  ]\n}\n"));
}

}  // namespace inr::cli
