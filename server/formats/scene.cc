#include "server/formats/scene.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/archive.h"
#include "server/formats/catch_exceptions.h"
#include "server/formats/llff.h"
#include "server/formats/manifest.h"
#include "server/formats/npy.h"
#include "server/formats/photograph.h"
#include "server/formats/scene_views.h"
#include "server/formats/transforms.h"
#include "server/scenes/camera.h"
#include "server/scenes/layout.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

constexpr int kMaxMissing = 1000;
constexpr size_t kMaxMissingNameBytes = 255;
constexpr int kMaxThumbnailSide = 256;
constexpr double kThumbnailPixels = 1 << 24;  // Of all views together.
// Some formats are decoded whole, so a batch also has no more pixels than the largest picture may.
constexpr size_t kBatchPictures = 16;

int64_t Pixels(const v1::Camera& camera) { return int64_t{camera.width()} * camera.height(); }

// Removes the frames that have no picture, and names them in `scene`.
absl::Status SkipMissing(Manifest& manifest, v1::Scene& scene) {
  if (manifest.frames.empty()) return Invalid("the scene has no frames");
  std::vector<std::string> missing;
  for (const Frame& frame : manifest.frames) {
    if (frame.picture) continue;
    if (frame.camera.name().empty()) return Invalid(frame.source, ": file_path is missing");
    missing.push_back(frame.camera.name());
  }
  if (missing.size() == manifest.frames.size()) {
    return Invalid("none of the ", missing.size(), " frames has its picture in the archive; the first is ",
                   Quoted(missing.front()), ", from ", manifest.frames.front().source);
  }
  std::erase_if(manifest.frames, [](const Frame& frame) { return !frame.picture; });
  for (const std::string& name : missing) {
    if (scene.missing_size() == kMaxMissing) {
      scene.add_missing(absl::StrCat("and ", missing.size() - kMaxMissing, " more"));
      break;
    }
    scene.add_missing(NormalPath(name.substr(0, kMaxMissingNameBytes)));
  }
  return absl::OkStatus();
}

// A picture in both splits is held out. A split that would leave nothing to train on is no split.
void SettleSplit(std::vector<Frame>& frames) {
  std::set<std::string> held_out;
  for (const Frame& frame : frames) {
    if (frame.held_out) held_out.insert(frame.picture.path);
  }
  std::erase_if(frames, [&](const Frame& frame) { return !frame.held_out && held_out.contains(frame.picture.path); });
  if (std::ranges::all_of(frames, &Frame::held_out)) {
    for (Frame& frame : frames) frame.held_out = false;
  }
  std::ranges::stable_sort(frames, {}, [](const Frame& frame) { return std::tie(frame.held_out, frame.picture.path); });
}

class SceneDecoder {
 public:
  SceneDecoder(const std::function<absl::Status()>& check_active, Compute compute)
      : check_active_(check_active), compute_(compute) {}

  // Reads all but the pixels.
  absl::Status Open(std::string_view file) {
    INR_ASSIGN_OR_RETURN(archive_, Archive::Open(file, check_active_));
    INR_ASSIGN_OR_RETURN(manifest_, ReadManifest(archive_));
    INR_RETURN_IF_ERROR(SkipMissing(manifest_, *domain_.mutable_scene()));
    SettleSplit(manifest_.frames);
    if (manifest_.frames.size() > limits::kSceneViews)
      return Invalid("the scene has ", manifest_.frames.size(), " views; the limit is ", limits::kSceneViews);
    INR_ASSIGN_OR_RETURN(matched_, MatchViews(archive_, manifest_, {}, check_active_));
    int64_t pixels = 0;
    for (const SceneView& view : views()) {
      pixels += view.pixels;
      v1::Scene::View& added = *domain_.mutable_scene()->add_views();
      *added.mutable_camera() = view.camera;
      added.set_held_out(view.frame->held_out);
    }
    if (pixels > limits::kScenePixels)
      return Invalid("the pictures have ", pixels, " pixels in all; the limit is ", limits::kScenePixels);
    domain_.mutable_scene()->set_convention(manifest_.convention);
    domain_.set_channels(3);
    domain_.set_element_type(matched_.deep ? v1::ELEMENT_TYPE_UINT16 : v1::ELEMENT_TYPE_UINT8);
    domain_.set_max_value(1);
    domain_.set_icc_profile(matched_.icc_profile);
    return absl::OkStatus();
  }

  absl::StatusOr<Signal> Decode(int downscale) const {
    INR_RETURN_IF_ERROR(CheckSceneBytes(domain_, downscale));
    return ReadAll([&](const v1::Camera& /*camera*/) { return downscale; }, /*roughly=*/false);
  }

  absl::StatusOr<Signal> Survey() const {
    const int side = std::min(kMaxThumbnailSide, static_cast<int>(std::sqrt(kThumbnailPixels / std::ssize(views()))));
    const auto factor = [&](const v1::Camera& camera) {
      return static_cast<int>(CeilDiv(std::max(camera.width(), camera.height()), side));
    };
    INR_ASSIGN_OR_RETURN(Signal signal, ReadAll(factor, /*roughly=*/true));
    INR_ASSIGN_OR_RETURN(v1::SceneLayout layout, EstimateLayout(signal, {}, compute_));
    v1::Scene& scene = *signal.domain.mutable_scene();
    *scene.mutable_layout() = std::move(layout);
    *scene.mutable_views() = domain_.scene().views();
    signal.arrays.clear();
    return signal;
  }

 private:
  const std::vector<SceneView>& views() const { return matched_.views; }

  absl::StatusOr<Signal> ReadAll(absl::FunctionRef<int(const v1::Camera&)> factor, bool roughly) const {
    Signal signal = {.domain = domain_};
    for (v1::Scene::View& view : *signal.domain.mutable_scene()->mutable_views())
      *view.mutable_camera() = Reduced(view.camera(), factor(view.camera()));
    const std::vector<int64_t> starts = PixelOffsets(signal.domain.scene());
    signal.arrays.emplace(Signal::kPixels, Array(domain_.element_type(), {starts.back(), 4}));
    if (std::ranges::any_of(manifest_.frames, [](const Frame& frame) { return !frame.mask.path.empty(); }))
      signal.arrays.emplace(Signal::kMask, Array(v1::ELEMENT_TYPE_UINT8, {starts.back()}));
    AddGeometry(signal);

    for (size_t first = 0; first < views().size();) {
      std::vector<absl::StatusOr<bool>> results(BatchFrom(first));
      compute_.ParallelFor(std::ssize(results), [&](int64_t i) {
        results[i] = ReadView(static_cast<int>(first + i), starts[first + i], roughly, signal);
      });
      for (const absl::StatusOr<bool>& has_alpha : results) {
        INR_RETURN_IF_ERROR(has_alpha.status());
        if (*has_alpha) signal.domain.set_has_alpha(true);
      }
      first += results.size();
    }
    return signal;
  }

  size_t BatchFrom(size_t first) const {
    size_t count = 0;
    for (int64_t pixels = 0; count < kBatchPictures && first + count < views().size(); ++count) {
      pixels += views()[first + count].pixels;
      if (pixels > limits::kPicturePixels) break;
    }
    return count;
  }

  // Writes the view's part of the arrays, and returns whether it has alpha.
  absl::StatusOr<bool> ReadView(int index, int64_t start, bool roughly, const Signal& signal) const {
    INR_RETURN_IF_ERROR(check_active_());
    const v1::Camera& full = views()[index].camera;
    const v1::Camera& camera = signal.domain.scene().views(index).camera();
    const Frame& frame = *views()[index].frame;
    PhotographReading how = {.size = {camera.width(), camera.height()}, .upright = matched_.upright};
    if (const auto masks = signal.arrays.find(Signal::kMask); masks != signal.arrays.end()) {
      const std::span<uint8_t> keep = masks->second.values<uint8_t>().subspan(start, Pixels(camera));
      std::ranges::fill(keep, 255);
      if (frame.mask) {
        INR_RETURN_IF_ERROR(Annotate(ReadMask(archive_.Read(frame.mask.path), how, frame.mask_inverted, keep),
                                     Quoted(frame.mask.path)));
      }
    }
    const int spare = std::min(full.width() / camera.width(), full.height() / camera.height());
    while (roughly && 2 * how.shrink <= std::min(spare, 8)) how.shrink *= 2;
    const Array& pixels = signal.arrays.find(Signal::kPixels)->second;
    const auto read = [&](auto values) {
      return ReadPhotograph(archive_.Read(frame.picture.path), how, values.subspan(4 * start, 4 * Pixels(camera)));
    };
    absl::StatusOr<bool> has_alpha = matched_.deep ? read(pixels.values<uint16_t>()) : read(pixels.values<uint8_t>());
    INR_RETURN_IF_ERROR(Annotate(has_alpha.status(), Quoted(frame.picture.path)));
    return has_alpha;
  }

  void AddGeometry(Signal& signal) const {
    const auto add = [&]<size_t kWidth>(std::string_view name, const std::vector<std::array<float, kWidth>>& rows) {
      if (rows.empty()) return;
      const Array array(v1::ELEMENT_TYPE_FLOAT32, {std::ssize(rows), kWidth});
      std::memcpy(array.bytes().data(), rows.data(), array.bytes().size());
      signal.arrays.emplace(name, array);
    };
    std::vector<std::array<float, 2>> ranges;
    for (const Frame& frame : manifest_.frames) {
      if (frame.depth_range) ranges.push_back(*frame.depth_range);
    }
    add(Signal::kDepthRanges, ranges);
    add(Signal::kPoints, manifest_.points.points());
  }

  const std::function<absl::Status()>& check_active_;
  Compute compute_;
  Archive archive_;
  Manifest manifest_;
  SceneViews matched_;
  v1::Domain domain_;
};

absl::StatusOr<DecodedScene> Read(std::string_view file, const std::function<absl::Status()>& check_active,
                                  Compute compute, absl::FunctionRef<absl::StatusOr<Signal>(SceneDecoder&)> finish) {
  return CatchExceptions([&]() -> absl::StatusOr<DecodedScene> {
    SceneDecoder decoder(check_active, compute);
    INR_RETURN_IF_ERROR(decoder.Open(file));
    INR_ASSIGN_OR_RETURN(Signal signal, finish(decoder));
    return DecodedScene{std::string(ArchiveFormat(file)), std::move(signal)};
  });
}

}  // namespace

bool IsSceneArchive(std::string_view file) { return !ArchiveFormat(file).empty(); }

absl::StatusOr<DecodedScene> DecodeScene(std::string_view file, const SceneReading& how, Compute compute) {
  if (how.downscale < 1 || how.downscale > limits::kPictureSide)
    return Invalid("downscale is ", how.downscale, ", but must be from 1 to ", limits::kPictureSide);
  return Read(file, how.check_active, compute, [&](SceneDecoder& decoder) { return decoder.Decode(how.downscale); });
}

absl::StatusOr<DecodedScene> SurveyScene(std::string_view file, const std::function<absl::Status()>& check_active,
                                         Compute compute) {
  return Read(file, check_active, compute, [](SceneDecoder& decoder) { return decoder.Survey(); });
}

absl::StatusOr<std::vector<v1::Camera>> ReadCameras(std::string_view file, PictureSize fallback) {
  return CatchExceptions([&]() -> absl::StatusOr<std::vector<v1::Camera>> {
    const auto always = [] { return absl::OkStatus(); };
    Archive archive;
    if (IsSceneArchive(file)) {
      INR_ASSIGN_OR_RETURN(archive, Archive::Open(file, always));
    }
    INR_ASSIGN_OR_RETURN(const Manifest manifest, IsSceneArchive(file) ? ReadManifest(archive)
                                                  : file.starts_with(kNpyMagic)
                                                      ? ReadLlff(archive, "poses_bounds.npy", file)
                                                      : ReadTransforms(archive, "transforms.json", file));
    if (manifest.frames.empty()) return Invalid("the file has no frames");
    INR_ASSIGN_OR_RETURN(SceneViews matched, MatchViews(archive, manifest, fallback, always));
    std::vector<v1::Camera> cameras;
    cameras.reserve(matched.views.size());
    for (SceneView& view : matched.views) cameras.push_back(std::move(view.camera));
    return cameras;
  });
}

}  // namespace inr
