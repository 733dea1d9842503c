#include "server/formats/transforms.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/ply_points.h"

namespace inr {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxTextBytes = size_t{32} << 20;
constexpr int kMaxDepth = 32;
// Bounds the parser's memory. A frame has about 60.
constexpr int kMaxTokens = 1 << 22;

absl::StatusOr<Json> Parse(std::string_view text) {
  if (text.size() > kMaxTextBytes) return Invalid("it has ", text.size(), " bytes; the limit is ", kMaxTextBytes);
  int tokens = 0;
  const auto bound = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth || ++tokens > kMaxTokens) throw std::length_error("it is too large or too deeply nested");
    return true;
  };
  try {
    return Json::parse(text, bound, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    return Invalid("it is not valid JSON: ", Quoted(absl::CHexEscape(cause.substr(cause.find(']') + 2))));
  } catch (const std::length_error& error) {
    return Invalid(error.what());
  }
}

// Null if it is absent or null.
const Json* Member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

absl::StatusOr<double> AsNumber(const Json& value, std::string_view field) {
  if (value.is_number()) return value.get<double>();
  double number = 0;
  if (value.is_string() && absl::SimpleAtod(value.get_ref<const std::string&>(), &number)) return number;
  return Invalid(field, " must be a number");
}

// Of a list, or a list of lists.
absl::StatusOr<std::vector<double>> AsNumbers(const Json& list, std::string_view field) {
  if (!list.is_array()) return Invalid(field, " must be a list of numbers");
  std::vector<double> numbers;
  for (const Json& row : list) {
    if (row.size() != list.front().size()) return Invalid(field, " has rows of different lengths");
    for (const Json& value : row) {
      INR_ASSIGN_OR_RETURN(numbers.emplace_back(), AsNumber(value, absl::StrCat("each entry of ", field)));
    }
  }
  return numbers;
}

// Empty if it is absent.
absl::StatusOr<std::string> AsText(const Json* value, std::string_view field) {
  if (value == nullptr) return "";
  if (!value->is_string()) return Invalid(field, " must be a string");
  return value->get<std::string>();
}

// A frame's own fields override those at the top of the file.
class Intrinsics {
 public:
  Intrinsics(const Json& top, const Json& frame) : top_(top), frame_(frame) {}

  absl::Status Read(Frame& frame) const {
    INR_RETURN_IF_ERROR(ReadSize(frame.camera));
    INR_RETURN_IF_ERROR(ReadFocalLengths(frame));
    INR_ASSIGN_OR_RETURN(const double cx, Number("cx"));
    INR_ASSIGN_OR_RETURN(const double cy, Number("cy"));
    frame.camera.set_cx(cx);
    frame.camera.set_cy(cy);
    frame.centred = {Find("cx") == nullptr, Find("cy") == nullptr};
    return ReadLens(frame.camera);
  }

 private:
  const Json* Find(std::string_view key) const {
    const Json* own = Member(frame_, key);
    return own != nullptr ? own : Member(top_, key);
  }

  // 0 if it is absent.
  absl::StatusOr<double> Number(std::string_view key) const {
    const Json* value = Find(key);
    return value == nullptr ? 0.0 : AsNumber(*value, key);
  }

  bool IsSet(std::string_view key) const {
    const Json* value = Find(key);
    return value != nullptr && *value != false && *value != 0;
  }

  absl::Status ReadSize(v1::Camera& camera) const {
    if (Find("w") == nullptr && Find("h") == nullptr) return absl::OkStatus();
    INR_ASSIGN_OR_RETURN(const double width, Number("w"));
    INR_ASSIGN_OR_RETURN(const double height, Number("h"));
    if (!(width >= 1 && height >= 1 && width <= limits::kPictureSide && height <= limits::kPictureSide))
      return Invalid("w and h are ", width, " and ", height, ", but must be from 1 to ", limits::kPictureSide);
    camera.set_width(static_cast<int>(std::lround(width)));
    camera.set_height(static_cast<int>(std::lround(height)));
    return absl::OkStatus();
  }

  // Leaves 0 for an axis that copies the other.
  absl::Status ReadFocalLengths(Frame& frame) const {
    struct Form {
      std::string_view keys[2];
      double radians;  // Per unit, or 0 for a length in pixels.
    };
    // instant-ngp's order.
    static constexpr Form kForms[] = {
        {{"x_fov", "y_fov"}, std::numbers::pi / 180}, {{"fl_x", "fl_y"}, 0}, {{"camera_angle_x", "camera_angle_y"}, 1}};
    for (const Json* object : {&frame_, &top_}) {
      bool found = false;
      for (int axis = 0; axis < 2; ++axis) {
        const Form* form =
            std::ranges::find_if(kForms, [&](const Form& one) { return Member(*object, one.keys[axis]) != nullptr; });
        if (form == std::end(kForms)) continue;
        found = true;
        const std::string_view key = form->keys[axis];
        INR_ASSIGN_OR_RETURN(const double value, AsNumber(*Member(*object, key), key));
        if (!(value > 0 && std::isfinite(value))) return Invalid(key, " is ", value, ", but must be positive");
        if (value * form->radians >= std::numbers::pi)
          return Invalid(key, " is ", value, ", but must be below ", form->radians == 1 ? "pi radians" : "180 degrees");
        if (form->radians > 0) {
          frame.angles[axis] = value * form->radians;
        } else if (axis == 0) {
          frame.camera.set_fx(value);
        } else {
          frame.camera.set_fy(value);
        }
      }
      if (found) return absl::OkStatus();
    }
    return Invalid("there is no focal length: give fl_x, camera_angle_x or x_fov");
  }

  absl::Status ReadLens(v1::Camera& camera) const {
    static constexpr std::string_view kPerspective[] = {"",       "SIMPLE_PINHOLE", "PINHOLE",     "SIMPLE_RADIAL",
                                                        "RADIAL", "OPENCV",         "FULL_OPENCV", "PERSPECTIVE"};
    static constexpr std::string_view kFisheye[] = {"OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE",
                                                    "SIMPLE_FISHEYE", "FISHEYE"};
    INR_ASSIGN_OR_RETURN(std::string model, AsText(Find("camera_model"), "camera_model"));
    absl::AsciiStrToUpper(&model);
    if (std::ranges::count(kPerspective, model) + std::ranges::count(kFisheye, model) == 0)
      return Invalid("camera_model ", Quoted(model), " is not supported; OPENCV and OPENCV_FISHEYE are");
    for (const std::string_view key :
         {"latlong", "equirectangular", "orthographic", "ftheta_p1", "s1", "s2", "s3", "s4"}) {
      if (IsSet(key)) return Invalid(key, " describes a lens that is not supported");
    }
    const bool fisheye = IsSet("is_fisheye") || std::ranges::count(kFisheye, model) > 0;
    camera.set_lens(fisheye ? v1::Camera::FISHEYE : v1::Camera::PERSPECTIVE);

    // In the order of nerfstudio's list, and then the rest.
    constexpr std::string_view kTerms[] = {"k1", "k2", "k3", "k4", "p1", "p2", "k5", "k6"};
    std::vector<double> terms;
    if (const Json* list = Find("distortion_params")) {
      INR_ASSIGN_OR_RETURN(terms, AsNumbers(*list, "distortion_params"));
      if (terms.size() != 6) return Invalid("distortion_params must be k1, k2, k3, k4, p1 and p2");
    }
    while (terms.size() < std::size(kTerms)) {
      INR_ASSIGN_OR_RETURN(const double term, Number(kTerms[terms.size()]));
      terms.push_back(term);
    }
    // OpenCV divides by k4 to k6, whereas nerfstudio multiplies r^8 by k4.
    if (!fisheye && terms[3] != 0 && model != "FULL_OPENCV" && Find("k5") == nullptr) {
      return Invalid("k4 is ", terms[3],
                     ", but a perspective lens has no term in r^8; for OpenCV's rational model set ",
                     "camera_model to FULL_OPENCV");
    }
    std::vector<double> radial = {terms[0], terms[1], terms[2], terms[3], terms[6], terms[7]};
    while (!radial.empty() && radial.back() == 0) radial.pop_back();
    camera.mutable_radial()->Assign(radial.begin(), radial.end());
    if (terms[4] != 0 || terms[5] != 0) camera.mutable_tangential()->Assign(terms.begin() + 4, terms.begin() + 6);
    return absl::OkStatus();
  }

  const Json& top_;
  const Json& frame_;
};

absl::Status ReadFrame(const Archive& archive, std::string_view folder, const Json& top, const Json& entry,
                       Frame& frame) {
  if (!entry.is_object()) return Invalid("it must be an object");
  const Json* matrix = Member(entry, "transform_matrix");
  if (matrix == nullptr) return Invalid("transform_matrix is missing");
  INR_ASSIGN_OR_RETURN(const std::vector<double> pose, AsNumbers(*matrix, "transform_matrix"));
  if ((pose.size() != 12 && pose.size() != 16) || matrix->front().size() == 3)
    return Invalid("transform_matrix must have 3 or 4 rows of 4 numbers");
  frame.camera.mutable_camera_to_world()->Assign(pose.begin(), pose.end());
  INR_RETURN_IF_ERROR(Intrinsics(top, entry).Read(frame));

  INR_ASSIGN_OR_RETURN(const std::string name, AsText(Member(entry, "file_path"), "file_path"));
  INR_ASSIGN_OR_RETURN(const std::string mask, AsText(Member(entry, "mask_path"), "mask_path"));
  frame.camera.set_name(NormalPath(name));
  frame.picture = FindPicture(archive, folder, name);
  if (!frame.picture) return absl::OkStatus();
  if (!mask.empty()) {
    frame.mask = FindPicture(archive, folder, mask);
    // By its bare name, a path from another machine may lead to the picture itself.
    if (frame.mask && (frame.mask.path != frame.picture.path || mask == name)) return absl::OkStatus();
    return Invalid("mask_path ", Quoted(mask), " is not in the archive");
  }
  // instant-ngp's masks mark what to ignore.
  const std::string_view file = FileNameOf(frame.picture.path);
  if (auto found = archive.Find(JoinPath(FolderOf(frame.picture.path),
                                         absl::StrCat("dynamic_mask_", file.substr(0, file.rfind('.')), ".png")))) {
    frame.mask = {*std::move(found)};
    frame.mask_inverted = true;
  }
  return absl::OkStatus();
}

// A frame's picture, or failing that its name.
std::string KeyOf(const FoundPicture& picture, std::string_view name) {
  return picture ? picture.path : NormalPath(name);
}

// nerfstudio's lists. A frame that is in none is trained on, unless there is a list for training.
absl::Status ApplySplits(const Archive& archive, const Json& top, Manifest& manifest) {
  std::set<std::string> frames;
  for (const Frame& frame : manifest.frames) frames.insert(KeyOf(frame.picture, frame.camera.name()));
  const auto read = [&](std::string_view field) -> absl::StatusOr<std::set<std::string>> {
    std::set<std::string> keys;
    const Json* list = Member(top, field);
    if (list == nullptr) return keys;
    if (!list->is_array() || list->size() > limits::kArchiveEntries) return Invalid(field, " must be a list of frames");
    for (const Json& entry : *list) {
      INR_ASSIGN_OR_RETURN(const std::string name, AsText(&entry, absl::StrCat("each entry of ", field)));
      std::string key = KeyOf(FindPicture(archive, manifest.root, name), name);
      if (!frames.contains(key)) return Invalid(field, " has ", Quoted(name), ", which is no frame's file_path");
      keys.insert(std::move(key));
    }
    return keys;
  };
  INR_ASSIGN_OR_RETURN(const std::set<std::string> train, read("train_filenames"));
  INR_ASSIGN_OR_RETURN(const std::set<std::string> val, read("val_filenames"));
  INR_ASSIGN_OR_RETURN(const std::set<std::string> test, read("test_filenames"));
  for (Frame& frame : manifest.frames)
    frame.held_out = (test.empty() ? val : test).contains(KeyOf(frame.picture, frame.camera.name()));
  std::erase_if(manifest.frames, [&](const Frame& frame) {
    const std::string key = KeyOf(frame.picture, frame.camera.name());
    return !frame.held_out && (train.empty() ? val.contains(key) : !train.contains(key));
  });
  return absl::OkStatus();
}

absl::Status ReadFile(const Archive& archive, std::string_view path, std::string_view text, Manifest& manifest) {
  INR_ASSIGN_OR_RETURN(const Json top, Parse(text));
  const Json* frames = Member(top, "frames");
  if (frames == nullptr || !frames->is_array()) return Invalid("frames must be a list");
  for (const Json& entry : *frames) {
    const std::string place = absl::StrCat("frames[", manifest.frames.size(), "]");
    Frame frame = {.source = absl::StrCat(Quoted(path), ": ", place)};
    INR_RETURN_IF_ERROR(Annotate(ReadFrame(archive, manifest.root, top, entry, frame), place));
    INR_RETURN_IF_ERROR(manifest.Add(std::move(frame)));
  }
  INR_RETURN_IF_ERROR(ApplySplits(archive, top, manifest));
  INR_ASSIGN_OR_RETURN(const std::string cloud, AsText(Member(top, "ply_file_path"), "ply_file_path"));
  const std::optional<std::string> found = archive.Find(JoinPath(manifest.root, cloud));
  if (!found) return absl::OkStatus();
  return Annotate(ReadPlyPoints(archive.Read(*found), manifest.points), absl::StrCat("ply_file_path ", Quoted(cloud)));
}

}  // namespace

absl::StatusOr<Manifest> ReadTransforms(const Archive& archive, std::string_view path, std::string_view text) {
  Manifest manifest = {.convention = FileNameOf(path) == "transforms_train.json" ? "blender" : "transforms",
                       .root = std::string(FolderOf(path))};
  INR_RETURN_IF_ERROR(Annotate(ReadFile(archive, path, text, manifest), Quoted(path)));
  return manifest;
}

absl::StatusOr<Manifest> ReadTransformsWithSplits(const Archive& archive, std::string_view path) {
  INR_ASSIGN_OR_RETURN(Manifest manifest, ReadTransforms(archive, path, archive.Read(path)));
  if (FileNameOf(path) != "transforms_train.json" && FileNameOf(path) != "transforms.json") return manifest;
  for (const std::string_view name : {"transforms_test.json", "transforms_val.json"}) {
    const std::string split_path = JoinPath(manifest.root, name);
    if (!archive.Has(split_path)) continue;
    INR_ASSIGN_OR_RETURN(Manifest split, ReadTransforms(archive, split_path, archive.Read(split_path)));
    bool any_picture = false;
    for (Frame& frame : split.frames) {
      any_picture |= !frame.picture.path.empty();
      frame.held_out = true;
      INR_RETURN_IF_ERROR(Annotate(manifest.Add(std::move(frame)), Quoted(split_path)));
    }
    if (any_picture) break;
  }
  return manifest;
}

}  // namespace inr
