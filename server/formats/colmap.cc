#include "server/formats/colmap.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/cursors.h"
#include "server/kernels/rays/vector.h"

namespace inr {
namespace {

using kernels::Vec3d;

struct Model {
  std::string_view name;
  // A letter each: f for both focal lengths or F and G for one, x and y for the principal point, then k for the next
  // radial term and p for the next tangential one. Empty if v1::Camera cannot express the model.
  std::string_view parameters;
};

// By their ids.
constexpr Model kModels[] = {{"SIMPLE_PINHOLE", "fxy"},
                             {"PINHOLE", "FGxy"},
                             {"SIMPLE_RADIAL", "fxyk"},
                             {"RADIAL", "fxykk"},
                             {"OPENCV", "FGxykkpp"},
                             {"OPENCV_FISHEYE", "FGxykkkk"},
                             {"FULL_OPENCV", "FGxykkppkkkk"},
                             {"FOV"},
                             {"SIMPLE_RADIAL_FISHEYE", "fxyk"},
                             {"RADIAL_FISHEYE", "fxykk"},
                             {"THIN_PRISM_FISHEYE"},
                             {"RAD_TAN_THIN_PRISM_FISHEYE"},
                             {"SIMPLE_DIVISION"},
                             {"DIVISION"},
                             {"SIMPLE_FISHEYE", "fxy"},
                             {"FISHEYE", "FGxy"},
                             {"EUCM"},
                             {"EQUIRECTANGULAR"}};

// The two forms hold the same fields in the same order, but for these.

std::string TakeModelName(WordCursor& line) { return std::string(line.Word()); }
std::string TakeModelName(ByteCursor& bytes) {
  const auto id = bytes.Next<uint32_t>();
  return id < std::size(kModels) ? std::string(kModels[id].name) : absl::StrCat(id);
}

bool HasMore(const WordCursor& line) { return !line.done(); }
bool HasMore(const ByteCursor& /*bytes*/) { return false; }

// Skips `fixed_bytes`, and then a counted list.
void SkipList(WordCursor& /*line*/, size_t /*fixed_bytes*/, size_t /*bytes_each*/) {}
void SkipList(ByteCursor& bytes, size_t fixed_bytes, size_t bytes_each) {
  bytes.Take(fixed_bytes);
  bytes.Take(bytes.Next<uint64_t>(), bytes_each);
}

template <typename T, typename Cursor>
T Next(Cursor& cursor) {
  return cursor.template Next<T>();
}

template <typename Cursor>
Vec3d NextVector(Cursor& cursor) {
  return {Next<double>(cursor), Next<double>(cursor), Next<double>(cursor)};
}

// Calls read(cursor, place) for each record. As text, an image has a second line of observations, which may be empty.
template <typename Read>
absl::Status ForEachRecord(const Archive& archive, const std::string& path, bool second_line, const Read& read) {
  if (!archive.Has(path)) return Invalid(Quoted(path), " is not in the archive");
  std::string_view file = archive.Read(path);
  const std::string name = Quoted(path);
  if (path.ends_with(".bin")) {
    ByteCursor bytes(file);
    const auto count = bytes.Next<uint64_t>();
    for (uint64_t i = 0; i < count && bytes.ok(); ++i) {
      const auto place = [&] { return absl::StrCat(name, ": record ", i + 1); };
      if (const absl::Status status = read(bytes, place); bytes.ok() && !status.ok()) return Annotate(status, place());
    }
    return bytes.ok() ? absl::OkStatus() : Invalid(name, " is truncated");
  }
  absl::ConsumePrefix(&file, "\xef\xbb\xbf");
  for (int64_t number = 1; !file.empty(); ++number) {
    WordCursor line = TakeLine(file);
    if (line.done() || line.Name().starts_with('#')) continue;
    const auto place = [&] { return absl::StrCat(name, ": line ", number); };
    const absl::Status status = read(line, place);
    if (!line.ok()) return Invalid(place(), ": a field is missing or is not a number");
    if (!status.ok()) return Annotate(status, place());
    // Files written by hand leave it out. It ends in a number, and an image's line in a name.
    std::string_view ahead = file;
    const std::string_view next = TakeLine(ahead).Name();
    if (double last = 0; second_line && absl::SimpleAtod(next.substr(next.find_last_of(" \t") + 1), &last)) {
      file = ahead;
      ++number;
    }
  }
  return absl::OkStatus();
}

template <typename Cursor>
absl::Status ReadCamera(Cursor& cursor, std::map<uint32_t, v1::Camera>& cameras) {
  const auto id = Next<uint32_t>(cursor);
  const std::string name = TakeModelName(cursor);
  const Model* model = std::ranges::find(kModels, name, &Model::name);
  if (model == std::end(kModels) || model->parameters.empty()) {
    return Invalid("the camera model ", Quoted(name), " is not supported; `colmap image_undistorter` converts it");
  }
  const auto width = Next<int64_t>(cursor);
  const auto height = Next<int64_t>(cursor);
  if (std::min(width, height) < 1 || std::max(width, height) > limits::kPictureSide)
    return Invalid("width and height are ", width, " and ", height, ", but must be from 1 to ", limits::kPictureSide);
  v1::Camera camera;
  camera.set_width(static_cast<int>(width));
  camera.set_height(static_cast<int>(height));
  camera.set_axes(v1::Camera::OPENCV);
  camera.set_lens(name.ends_with("FISHEYE") ? v1::Camera::FISHEYE : v1::Camera::PERSPECTIVE);
  for (const char parameter : model->parameters) {
    const auto value = Next<double>(cursor);
    if (parameter == 'f' || parameter == 'F') camera.set_fx(value);
    if (parameter == 'f' || parameter == 'G') camera.set_fy(value);
    if (parameter == 'x') camera.set_cx(value);
    if (parameter == 'y') camera.set_cy(value);
    if (parameter == 'k') camera.add_radial(value);
    if (parameter == 'p') camera.add_tangential(value);
  }
  if (HasMore(cursor)) return Invalid(name, " has only ", model->parameters.size(), " parameters");
  if (!(camera.fx() > 0 && camera.fy() > 0)) return Invalid("the focal length must be positive");
  if (cameras.size() == limits::kArchiveEntries) return Invalid("there are more than ", cameras.size(), " cameras");
  return cameras.emplace(id, std::move(camera)).second ? absl::OkStatus() : Invalid("camera ", id, " is there twice");
}

template <typename Cursor>
absl::StatusOr<v1::Camera> ReadImage(Cursor& cursor, const std::map<uint32_t, v1::Camera>& cameras) {
  constexpr size_t kObservationBytes = 24;
  Next<uint32_t>(cursor);
  const auto w = Next<double>(cursor);
  const Vec3d q = NextVector(cursor);
  const Vec3d translation = NextVector(cursor);
  const auto id = Next<uint32_t>(cursor);
  const std::string_view name = cursor.Name();
  SkipList(cursor, 0, kObservationBytes);
  const auto found = cameras.find(id);
  if (found == cameras.end()) return Invalid("camera ", id, " is not among the model's cameras");
  const double norm = w * w + Dot(q, q);
  if (!(norm > 1e-12 && std::isfinite(norm))) return Invalid("the quaternion is zero or not finite");

  v1::Camera camera = found->second;
  camera.set_name(NormalPath(name));
  // The pose is world-to-camera, so each world axis turns into a row of its inverse.
  for (const Vec3d axis : {Vec3d{1, 0, 0}, Vec3d{0, 1, 0}, Vec3d{0, 0, 1}}) {
    const Vec3d row = axis + Cross(q, Cross(q, axis) + axis * w) * (2 / norm);
    for (const double number : {row.x, row.y, row.z, -Dot(row, translation)}) camera.add_camera_to_world(number);
  }
  return camera;
}

// Pictures are in `images` beside the model or beside its folder, or else loose.
void FindFiles(const Archive& archive, Manifest& manifest) {
  for (const std::string_view place : {"images", "../images", "", ".."}) {
    const std::string folder = JoinPath(manifest.root, place);
    const std::string above(place.ends_with("images") ? FolderOf(folder) : folder);
    bool any = false;
    for (Frame& frame : manifest.frames) {
      frame.picture = FindPicture(archive, folder, frame.camera.name());
      if (frame.picture) frame.mask = FindPicture(archive, JoinPath(above, "masks"), frame.camera.name());
      any |= !frame.picture.path.empty();
    }
    if (any) {
      manifest.root = above;
      return;
    }
  }
}

}  // namespace

absl::StatusOr<Manifest> ReadColmap(const Archive& archive, std::string_view root, std::string_view cameras_path) {
  const auto beside = [&](std::string_view stem) {
    return JoinPath(FolderOf(cameras_path), absl::StrCat(stem, cameras_path.substr(cameras_path.rfind('.'))));
  };
  Manifest manifest = {.convention = "colmap", .root = std::string(root)};
  std::map<uint32_t, v1::Camera> cameras;
  INR_RETURN_IF_ERROR(ForEachRecord(archive, beside("cameras"), false,
                                    [&](auto& cursor, const auto& /*place*/) { return ReadCamera(cursor, cameras); }));
  INR_RETURN_IF_ERROR(ForEachRecord(archive, beside("images"), true, [&](auto& cursor, const auto& place) {
    INR_ASSIGN_OR_RETURN(v1::Camera camera, ReadImage(cursor, cameras));
    return manifest.Add({.source = place(), .camera = std::move(camera)});
  }));
  std::ranges::stable_sort(manifest.frames, {}, [](const Frame& frame) -> auto& { return frame.camera.name(); });
  FindFiles(archive, manifest);
  if (!archive.Has(beside("points3D")) || archive.Read(beside("points3D")).empty()) return manifest;
  INR_RETURN_IF_ERROR(ForEachRecord(archive, beside("points3D"), false, [&](auto& cursor, const auto& /*place*/) {
    constexpr size_t kColourAndErrorBytes = 11;
    constexpr size_t kTrackEntryBytes = 8;
    Next<uint64_t>(cursor);
    const Vec3d point = NextVector(cursor);
    SkipList(cursor, kColourAndErrorBytes, kTrackEntryBytes);
    manifest.points.Add({point.x, point.y, point.z});
    return absl::OkStatus();
  }));
  return manifest;
}

}  // namespace inr
