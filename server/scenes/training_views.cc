#include "server/scenes/training_views.h"

#include <algorithm>
#include <cmath>

#include "server/scenes/camera.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using kernels::Point2;
using kernels::Vec3;

constexpr int kBorderSteps = 16;
constexpr int kSamplesAcross = 24;
// Leaves room for JPEG's noise.
constexpr float kColourTolerance = 4.5F / 255;
// Of all pixels, and for a colour also of those at the edge.
constexpr double kLeastBackdropShare = 0.1;
constexpr double kLeastBorderShare = 0.75;

float Difference(Vec3 a, Vec3 b) { return std::max({std::abs(a.x - b.x), std::abs(a.y - b.y), std::abs(a.z - b.z)}); }

double ShareNear(const std::vector<Vec3>& colours, Vec3 colour) {
  const auto count =
      std::ranges::count_if(colours, [&](Vec3 one) { return Difference(one, colour) <= kColourTolerance; });
  return static_cast<double>(count) / static_cast<double>(colours.size());
}

float Median(std::vector<Vec3>& colours, float Vec3::* channel) {
  const auto middle = colours.begin() + std::ssize(colours) / 2;
  std::ranges::nth_element(colours, middle, {}, channel);
  return *middle.*channel;
}

}  // namespace

TrainingView::TrainingView(const Signal& scene, int index, int64_t first_pixel)
    : index_(index),
      camera_(KernelCamera(scene.domain.scene().views(index).camera())),
      pixels_(&scene.arrays.find(Signal::kPixels)->second),
      first_pixel_(first_pixel) {
  if (const auto mask = scene.arrays.find(Signal::kMask); mask != scene.arrays.end())
    mask_ = mask->second.values<uint8_t>().data() + first_pixel;
  for (const auto [x, y] : Border()) {
    const Vec3 ray = camera_.Through(x, y);
    reach_ = std::max(reach_, std::atan2(std::hypot(ray.x, ray.y), ray.z));
    // A fisheye's corners may lie past the point straight behind it.
    if (camera_.fisheye && std::hypot((x - camera_.cx) / camera_.fx, (y - camera_.cy) / camera_.fy) > 2.5F)
      reach_ = std::acos(-1.0F);
  }
  cos_reach_ = std::cos(reach_);
}

std::vector<Point2> TrainingView::Border() const {
  const auto width = static_cast<float>(camera_.width);
  const auto height = static_cast<float>(camera_.height);
  std::vector<Point2> places;
  for (int i = 0; i < kBorderSteps; ++i) {
    const float t = static_cast<float>(i) / kBorderSteps;
    places.insert(places.end(),
                  {{t * width, 0}, {width, t * height}, {(1 - t) * width, height}, {0, (1 - t) * height}});
  }
  return places;
}

bool TrainingView::Sees(kernels::Vec3d point) const {
  const Vec3 own = camera_.to_world.TransposedTimes(Normalized(point - camera_.position).As<float>());
  if (own.z < cos_reach_) return false;
  const auto [x, y] = camera_.Project(own);
  return x >= 0 && y >= 0 && x <= static_cast<float>(camera_.width) && y <= static_cast<float>(camera_.height);
}

TrainingView::Pixel TrainingView::At(int x, int y) const {
  const int64_t at = int64_t{y} * camera_.width + x;
  const float scale = FullScale(pixels_->type());
  return pixels_->Visit([&](auto values) {
    const auto* rgba = &values[4 * (first_pixel_ + at)];
    return Pixel{
        {rgba[0] / scale, rgba[1] / scale, rgba[2] / scale}, rgba[3] / scale, mask_ != nullptr && mask_[at] == 0};
  });
}

bool TrainingView::ShowsObject(const Pixel& pixel, const Backdrop& backdrop) {
  return pixel.alpha > 0 && (!backdrop.colour || Difference(pixel.colour, *backdrop.colour) > kColourTolerance);
}

void TrainingView::MarkRow(int y, const Backdrop& backdrop, std::span<uint8_t> flags) const {
  const int64_t start = int64_t{y} * camera_.width;
  const float scale = FullScale(pixels_->type());
  pixels_->Visit([&](auto values) {
    const auto* rgba = &values[4 * (first_pixel_ + start)];
    if (!backdrop.colour) {
      for (size_t x = 0; x < flags.size(); ++x) flags[x] |= static_cast<uint8_t>(rgba[4 * x + 3] != 0);
      return;
    }
    const Vec3 plain = *backdrop.colour * scale;
    for (uint8_t& flag : flags) {
      const Vec3 colour = {1.0F * rgba[0], 1.0F * rgba[1], 1.0F * rgba[2]};
      flag |= static_cast<uint8_t>(rgba[3] != 0 && Difference(colour, plain) > kColourTolerance * scale);
      rgba += 4;
    }
  });
  if (mask_ == nullptr) return;
  for (size_t x = 0; x < flags.size(); ++x) flags[x] |= static_cast<uint8_t>(mask_[start + x] == 0);
}

std::vector<TrainingView> TrainingViews(const Signal& scene) {
  std::vector<TrainingView> views;
  const std::vector<int64_t> offsets = PixelOffsets(scene.domain.scene());
  for (const int index : ViewsOf(scene.domain.scene(), /*held_out=*/false))
    views.emplace_back(scene, index, offsets[index]);
  return views;
}

std::optional<Backdrop> FindBackdrop(std::span<const TrainingView> views) {
  std::vector<Vec3> all;
  std::vector<Vec3> border;
  double transparent = 0;
  for (const TrainingView& view : views) {
    for (int row = 0; row <= kSamplesAcross; ++row) {
      for (int column = 0; column <= kSamplesAcross; ++column) {
        const TrainingView::Pixel pixel = view.At(column * (view.camera().width - 1) / kSamplesAcross,
                                                  row * (view.camera().height - 1) / kSamplesAcross);
        if (pixel.masked) continue;
        transparent += pixel.alpha == 0 ? 1 : 0;
        all.push_back(pixel.colour);
        if (row % kSamplesAcross == 0 || column % kSamplesAcross == 0) border.push_back(pixel.colour);
      }
    }
  }
  if (transparent > kLeastBackdropShare * static_cast<double>(all.size())) return Backdrop{};
  if (border.empty()) return std::nullopt;
  const Vec3 colour = {Median(border, &Vec3::x), Median(border, &Vec3::y), Median(border, &Vec3::z)};
  // The border's own samples are not a backdrop: a frame round each picture would pass for one.
  const double least = kLeastBackdropShare + static_cast<double>(border.size()) / static_cast<double>(all.size());
  if (ShareNear(border, colour) < kLeastBorderShare || ShareNear(all, colour) < least) return std::nullopt;
  return Backdrop{colour};
}

}  // namespace inr
