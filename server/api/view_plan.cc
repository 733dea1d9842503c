#include "server/api/view_plan.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/scene.h"
#include "server/scenes/camera.h"
#include "server/scenes/paths.h"

namespace inr {
namespace {

using Request = v1::RenderViewsRequest;
using Cameras = std::vector<v1::Camera>;

// A name comes back with every part of its frame.
constexpr size_t kMaxNameBytes = 4096;

absl::Status CheckFrames(std::string_view field, int64_t frames) {
  if (frames >= 1 && frames <= ViewPlan::kMaxFrames) return absl::OkStatus();
  return Invalid(field, ": ", frames, " frames were asked for, but a call renders from 1 to ", ViewPlan::kMaxFrames);
}

absl::StatusOr<Cameras> Checked(std::string_view field, const google::protobuf::RepeatedPtrField<v1::Camera>& given) {
  Cameras cameras;
  for (const v1::Camera& camera : given) {
    absl::StatusOr<v1::Camera> checked = CheckedCamera(camera);
    if (camera.name().size() > kMaxNameBytes) checked = Invalid("name is longer than ", kMaxNameBytes, " bytes");
    INR_RETURN_IF_ERROR(Annotate(checked.status(), absl::StrCat(field, "[", cameras.size(), "]")));
    cameras.push_back(*std::move(checked));
  }
  return cameras;
}

absl::StatusOr<Cameras> AlongPath(std::string_view field, const Cameras& keys, int frames) {
  INR_RETURN_IF_ERROR(CheckFrames(field, frames));
  absl::StatusOr<Cameras> cameras = PathThrough(keys, frames);
  INR_RETURN_IF_ERROR(Annotate(cameras.status(), field));
  return cameras;
}

absl::StatusOr<Cameras> FromFile(const Request& request, const v1::Scene& scene) {
  const v1::Camera typical = TypicalCamera(scene);
  absl::StatusOr<Cameras> cameras = ReadCameras(request.camera_file(), {typical.width(), typical.height()});
  INR_RETURN_IF_ERROR(Annotate(cameras.status(), "camera_file"));
  if (request.path_frames() != 0) return AlongPath("path_frames", *cameras, request.path_frames());
  INR_RETURN_IF_ERROR(CheckFrames("camera_file", std::ssize(*cameras)));
  return cameras;
}

// An orbit's pixels keep their shape at any size. A frame of other proportions shows more around an object, and is
// cropped in any other scene, where no camera may have seen beyond it.
Cameras OrbitFor(const Request& request, const v1::Scene& scene) {
  Cameras cameras = Orbit(scene, request.orbit_frames());
  if (request.size().empty()) return cameras;
  for (v1::Camera& camera : cameras) {
    const double across = 1.0 * request.size(0) / camera.width();
    const double down = 1.0 * request.size(1) / camera.height();
    const double zoom =
        scene.layout().space() == v1::SceneLayout::BOUNDED ? std::min(across, down) : std::max(across, down);
    camera.set_fx(camera.fx() * zoom / across);
    camera.set_fy(camera.fy() * zoom / down);
  }
  return cameras;
}

absl::StatusOr<Cameras> CamerasOf(const Request& request, const v1::Scene& scene) {
  const bool given[] = {!request.cameras().empty(), request.has_path(), request.orbit_frames() != 0,
                        !request.camera_file().empty()};
  if (std::ranges::count(given, true) != 1) return Invalid("set one of cameras, path, orbit_frames and camera_file");
  if (!request.camera_file().empty()) return FromFile(request, scene);
  if (request.path_frames() != 0) return Invalid("path_frames: it needs a camera_file to take the path's keys from");
  if (request.has_path()) {
    INR_ASSIGN_OR_RETURN(const Cameras keys, Checked("path.keys", request.path().keys()));
    return AlongPath("path", keys, request.path().frames());
  }
  if (request.orbit_frames() != 0) {
    INR_RETURN_IF_ERROR(CheckFrames("orbit_frames", request.orbit_frames()));
    return OrbitFor(request, scene);
  }
  INR_RETURN_IF_ERROR(CheckFrames("cameras", request.cameras_size()));
  return Checked("cameras", request.cameras());
}

absl::StatusOr<ViewPlan::Output> PlanOutput(int kind, const Request& request, const v1::Domain& domain) {
  if (!Request::Output_IsValid(kind) || kind == Request::OUTPUT_UNSPECIFIED)
    return Invalid("outputs: ", kind, " is not COLOUR, DEPTH, OPACITY or NORMALS");
  const bool colour = kind == Request::COLOUR;
  ViewPlan::Output output{static_cast<Request::Output>(kind), colour ? request.format() : request.float_format()};
  if (output.format == v1::View::FORMAT_UNSPECIFIED) output.format = v1::View::RAW;
  output.values.set_channels(colour || kind == Request::NORMALS ? 3 : 1);
  output.values.set_element_type(colour ? std::max(domain.element_type(), v1::ELEMENT_TYPE_UINT8)
                                        : v1::ELEMENT_TYPE_FLOAT32);
  if (colour) output.values.set_icc_profile(domain.icc_profile());
  return output;
}

absl::Status CheckFields(const Request& request) {
  const auto fits = [](int64_t side) { return side >= 1 && side <= limits::kPictureSide; };
  if (!request.size().empty() && (request.size_size() != 2 || !std::ranges::all_of(request.size(), fits))) {
    return Invalid("size: ", Quoted(absl::StrJoin(request.size(), "x")), " must be a width and a height from 1 to ",
                   limits::kPictureSide);
  }
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  if (!request.background().empty() &&
      (request.background_size() != 3 || !std::ranges::all_of(request.background(), is_share))) {
    return Invalid("background: ", Quoted(absl::StrJoin(request.background(), ",")),
                   " must be red, green and blue from 0 to 1");
  }
  if (!v1::View::Format_IsValid(request.format())) return Invalid("format: ", request.format(), " is not a format");
  constexpr v1::View::Format kFloatFormats[] = {v1::View::FORMAT_UNSPECIFIED, v1::View::RAW, v1::View::NPY,
                                                v1::View::TIFF, v1::View::EXR};
  if (std::ranges::count(kFloatFormats, request.float_format()) == 0)
    return Invalid("float_format: it must be RAW, NPY, TIFF or EXR");
  return absl::OkStatus();
}

absl::Status CheckFrame(const v1::Camera& camera, const std::vector<ViewPlan::Output>& outputs) {
  if (outputs.size() > 1 && int64_t{camera.width()} * camera.height() > ViewPlan::kMaxSpooledPixels) {
    return Invalid("outputs: a frame of ", camera.width(), "x", camera.height(), " can have only one; the limit for ",
                   "several is ", ViewPlan::kMaxSpooledPixels, " pixels");
  }
  for (const ViewPlan::Output& output : outputs) INR_RETURN_IF_ERROR(CheckEncodable(output.LayoutFor(camera)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ViewPlan> PlanViews(const Request& request, const v1::Domain& domain) {
  INR_RETURN_IF_ERROR(CheckFields(request));
  ViewPlan plan;
  std::vector<int> kinds(request.outputs().begin(), request.outputs().end());
  if (kinds.empty()) kinds = {Request::COLOUR};
  for (const int kind : kinds) {
    if (std::ranges::count(plan.outputs, kind, &ViewPlan::Output::kind) > 0) continue;
    INR_ASSIGN_OR_RETURN(plan.outputs.emplace_back(), PlanOutput(kind, request, domain));
  }
  if (!request.background().empty()) std::ranges::copy(request.background(), plan.background.emplace().begin());
  INR_ASSIGN_OR_RETURN(plan.cameras, CamerasOf(request, domain.scene()));
  for (v1::Camera& camera : plan.cameras) {
    if (!request.size().empty()) camera = Resized(std::move(camera), request.size(0), request.size(1));
    INR_RETURN_IF_ERROR(CheckFrame(camera, plan.outputs));
  }
  return plan;
}

}  // namespace inr
