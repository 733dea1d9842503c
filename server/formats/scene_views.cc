#include "server/formats/scene_views.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/strip.h"

#include "server/base/status.h"
#include "server/formats/photograph.h"
#include "server/scenes/camera.h"

namespace inr {
namespace {

// Every name goes into each record of the scene and its models.
constexpr size_t kMaxNameBytes = 255;
// A smaller difference in size is a crop.
constexpr double kLeastReduction = 1.05;

std::string Text(PictureSize size) { return absl::StrCat(size.width, "x", size.height); }

bool Same(PictureSize a, PictureSize b) { return a.width == b.width && a.height == b.height; }

PictureSize Declared(const Frame& frame) { return {frame.camera.width(), frame.camera.height()}; }

PictureSize SizeOf(const PhotographHeader& header, bool upright) {
  return upright && header.sideways ? PictureSize{header.size.height, header.size.width} : header.size;
}

double Reduction(PictureSize full, PictureSize size) {
  return 1.0 * (full.width + full.height) / (size.width + size.height);
}

// Whether `size` is `full` divided by `factor`, however that was rounded.
bool IsReducedBy(double factor, PictureSize full, PictureSize size) {
  if (factor < kLeastReduction) return Same(full, size);
  return std::abs(full.width / factor - size.width) < 1.5 && std::abs(full.height / factor - size.height) < 1.5;
}

bool IsCopyOf(PictureSize full, PictureSize size) { return IsReducedBy(Reduction(full, size), full, size); }

// At the size that the manifest describes.
absl::StatusOr<v1::Camera> CameraOf(const Frame& frame, PictureSize size) {
  v1::Camera camera = frame.camera;
  camera.set_width(size.width);
  camera.set_height(size.height);
  if (frame.angles[0] > 0) camera.set_fx(size.width / (2 * std::tan(frame.angles[0] / 2)));
  if (frame.angles[1] > 0) camera.set_fy(size.height / (2 * std::tan(frame.angles[1] / 2)));
  if (camera.fx() == 0) camera.set_fx(camera.fy());
  if (camera.fy() == 0) camera.set_fy(camera.fx());
  if (frame.centred[0]) camera.set_cx(size.width / 2.0);
  if (frame.centred[1]) camera.set_cy(size.height / 2.0);
  return CheckedCamera(std::move(camera));
}

class Matcher {
 public:
  Matcher(const Archive& archive, const Manifest& manifest) : archive_(archive), manifest_(manifest) {}

  absl::StatusOr<SceneViews> Match(PictureSize fallback, absl::FunctionRef<absl::Status()> check_active) {
    for (const Frame& frame : manifest_.frames) {
      INR_RETURN_IF_ERROR(check_active());
      if (frame.picture) INR_RETURN_IF_ERROR(Annotate(ReadHeader(frame), Quoted(frame.picture.path)));
    }
    FindReduction();
    auto next = pictures_.begin();
    for (const Frame& frame : manifest_.frames) {
      INR_RETURN_IF_ERROR(check_active());
      INR_ASSIGN_OR_RETURN(v1::Camera camera, frame.picture ? WithPicture(*next++) : WithoutPicture(frame, fallback));
      if (camera.name().size() > kMaxNameBytes)
        return Invalid(frame.source, ": the name ", Quoted(camera.name()), " has more than ", kMaxNameBytes, " bytes");
      absl::StatusOr<PictureSize> size = PictureSize{camera.width(), camera.height()};
      if (frame.mask) size = MaskSize(frame.mask.path, *size);
      if (!size.ok()) return Annotate(size.status(), Quoted(frame.mask.path));
      result_.views.push_back({&frame, std::move(camera), int64_t{size->width} * size->height});
    }
    return std::move(result_);
  }

 private:
  struct Picture {
    const Frame* frame;
    PhotographHeader header;
  };

  PictureSize Size(const Picture& picture) const { return SizeOf(picture.header, result_.upright); }

  // What the frame's intrinsics are for.
  PictureSize FullSize(const Picture& picture) const {
    if (picture.frame->camera.width() > 0) return Declared(*picture.frame);
    const int reduction = picture.frame->picture.reduction;
    return {Size(picture).width * reduction, Size(picture).height * reduction};
  }

  absl::Status ReadHeader(const Frame& frame) {
    INR_ASSIGN_OR_RETURN(PhotographHeader header, ReadPhotographHeader(archive_.Read(frame.picture.path)));
    if (pictures_.empty()) result_.icc_profile = header.icc_profile;
    if (result_.icc_profile != header.icc_profile) result_.icc_profile.clear();
    result_.deep |= header.deep;
    result_.upright |= !IsCopyOf(Declared(frame), header.size) && IsCopyOf(Declared(frame), SizeOf(header, true));
    pictures_.push_back({&frame, {.size = header.size, .sideways = header.sideways}});
    return absl::OkStatus();
  }

  // The median, so that the odd picture is the one that is named.
  void FindReduction() {
    std::vector<double> factors;
    for (const Picture& picture : pictures_) {
      if (picture.frame->camera.width() > 0) factors.push_back(Reduction(FullSize(picture), Size(picture)));
    }
    std::ranges::sort(factors);
    if (!factors.empty()) reduction_ = factors[(factors.size() - 1) / 2];
  }

  absl::StatusOr<v1::Camera> WithPicture(const Picture& picture) const {
    const Frame& frame = *picture.frame;
    const PictureSize size = Size(picture);
    const PictureSize full = FullSize(picture);
    if (frame.camera.width() > 0 && !IsReducedBy(reduction_, full, size)) {
      const bool others_reduced = reduction_ >= kLeastReduction && IsCopyOf(full, size);
      return Invalid(Quoted(frame.picture.path), " is ", Text(size), " pixels, but ", frame.source, " is for ",
                     Text(full), others_reduced ? absl::StrCat(", and the others are reduced by ", reduction_) : "");
    }
    absl::StatusOr<v1::Camera> camera = CameraOf(frame, full);
    INR_RETURN_IF_ERROR(Annotate(camera.status(), frame.source));
    camera->set_name(absl::StripPrefix(frame.picture.path, manifest_.root + "/"));
    return Resized(*std::move(camera), size.width, size.height);
  }

  absl::StatusOr<PictureSize> MaskSize(std::string_view path, PictureSize picture) const {
    INR_ASSIGN_OR_RETURN(const PhotographHeader header, ReadPhotographHeader(archive_.Read(path)));
    const PictureSize size = SizeOf(header, result_.upright);
    if (IsCopyOf(size, picture) && size.width >= picture.width && size.height >= picture.height) return size;
    return Invalid("the mask is ", Text(size), " pixels, but its picture is ", Text(picture));
  }

  // Sized as the first picture is, if their frames agree.
  absl::StatusOr<v1::Camera> WithoutPicture(const Frame& frame, PictureSize fallback) const {
    PictureSize full = frame.camera.width() > 0 ? Declared(frame) : fallback;
    PictureSize size = full;
    if (!pictures_.empty() && (frame.camera.width() == 0 || Same(full, FullSize(pictures_.front())))) {
      full = FullSize(pictures_.front());
      size = Size(pictures_.front());
    }
    if (Same(size, {})) return Invalid(frame.source, ": neither w and h nor a picture gives the camera's size");
    absl::StatusOr<v1::Camera> camera = CameraOf(frame, full);
    INR_RETURN_IF_ERROR(Annotate(camera.status(), frame.source));
    return Resized(*std::move(camera), size.width, size.height);
  }

  const Archive& archive_;
  const Manifest& manifest_;
  std::vector<Picture> pictures_;
  double reduction_ = 1;
  SceneViews result_;
};

}  // namespace

absl::StatusOr<SceneViews> MatchViews(const Archive& archive, const Manifest& manifest, PictureSize fallback,
                                      absl::FunctionRef<absl::Status()> check_active) {
  return Matcher(archive, manifest).Match(fallback, check_active);
}

}  // namespace inr
