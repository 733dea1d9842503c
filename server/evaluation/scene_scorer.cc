#include "server/evaluation/scene_scorer.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/evaluation/measures.h"
#include "server/evaluation/ssim.h"
#include "server/scenes/views.h"
#include "server/serving/scene_model.h"

namespace inr {
namespace {

constexpr int64_t kRowsPerTask = 64;
// Bands grow until they take this long.
constexpr absl::Duration kBandTime = absl::Milliseconds(100);

}  // namespace

Array PictureOver(const Signal& scene, int view, kernels::Vec3 background) {
  const v1::Camera& camera = scene.domain.scene().views(view).camera();
  const Array picture(v1::ELEMENT_TYPE_FLOAT32, {camera.height(), camera.width(), 3});
  const std::span<float> values = picture.values<float>();
  const Array& pixels = scene.arrays.find(Signal::kPixels)->second;
  const float per_step = 1 / FullScale(pixels.type());
  const int64_t first = PixelOffsets(scene.domain.scene())[view];
  pixels.Visit([&](auto stored) {
    for (size_t i = 0; i < values.size() / 3; ++i) {
      const auto pixel = stored.subspan(4 * (first + i), 4);
      const float alpha = pixel[3] * per_step;
      for (int c = 0; c < 3; ++c) values[3 * i + c] = pixel[c] * per_step * alpha + background[c] * (1 - alpha);
    }
  });
  return picture;
}

SceneScorer::SceneScorer(const Model& model, const Signal& truth, std::vector<Split> splits, Compute compute)
    : model_(model), truth_(truth), splits_(std::move(splits)), compute_(compute) {
  for (const Split& split : splits_) {
    scores_.emplace_back().set_split(split.split);
    scores_.back().set_peak(1);
  }
}

void SceneScorer::Compare(int view, v1::Score& score) const {
  Signal picture;
  const Array& truth = picture.arrays[std::string(Signal::kValues)] =
      PictureOver(truth_, view, BackgroundOf(model_.description().domain().scene().layout()));
  const int64_t height = truth.shape()[0], width = truth.shape()[1];
  picture.domain.add_size(width);
  picture.domain.add_size(height);
  picture.domain.set_channels(3);
  picture.domain.set_element_type(v1::ELEMENT_TYPE_FLOAT32);
  const std::span<float> expected = truth.values<float>();

  std::span<const uint8_t> mask;
  if (const auto found = truth_.arrays.find(Signal::kMask); found != truth_.arrays.end()) {
    mask = found->second.values<uint8_t>().subspan(PixelOffsets(truth_.domain.scene())[view], width * height);
    // So that no window of the SSIM sees what is masked.
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = mask[i / 3] != 0 ? expected[i] : render_[i];
  }

  struct Sums {
    double squares = 0;
    double similarity = 0;
    double values = 0;
  };
  std::vector<Sums> bands(CeilDiv(height, kRowsPerTask));
  compute_.ParallelFor(std::ssize(bands), [&](int64_t band) {
    const PixelBox box = {0, width, band * kRowsPerTask, std::min(height, (band + 1) * kRowsPerTask)};
    std::vector<float> map(3 * width * (box.bottom - box.top));
    SsimMap(picture, 1, render_.data(), 0, box, map.data());
    Sums sums;
    for (size_t i = 0, at = 3 * width * box.top; i < map.size(); ++i, ++at) {
      if (!mask.empty() && mask[at / 3] == 0) continue;
      const double error = render_[at] - expected[at];
      sums = {sums.squares + error * error, sums.similarity + map[i], sums.values + 1};
    }
    bands[band] = sums;
  });
  Sums all;
  for (const Sums& band : bands)
    all = {all.squares + band.squares, all.similarity + band.similarity, all.values + band.values};
  score.set_views(score.views() + 1);
  score.set_psnr(std::lerp(score.psnr(), Psnr(all.squares / all.values, 1), 1.0 / score.views()));
  score.set_ssim(std::lerp(score.ssim(), all.similarity / all.values, 1.0 / score.views()));
}

absl::StatusOr<bool> SceneScorer::Advance() {
  if (split_ == splits_.size()) return true;
  const int view = splits_[split_].views[view_];
  const v1::Camera& camera = truth_.domain.scene().views(view).camera();
  const int64_t row_values = int64_t{3} * camera.width();
  const int64_t rows = std::min<int64_t>(CeilDiv(band_pixels_, camera.width()), camera.height() - row_);
  render_.resize(row_values * camera.height());
  const absl::Time start = absl::Now();
  INR_RETURN_IF_ERROR(model_.scene()->RenderView(
      camera, row_, rows, std::nullopt, {.colour = std::span(render_).subspan(row_ * row_values, rows * row_values)}));
  const absl::Duration taken = absl::Now() - start;
  if (taken < kBandTime / 2 && rows * camera.width() >= band_pixels_) band_pixels_ *= 2;
  if (taken > 2 * kBandTime) band_pixels_ = band_pixels_ / 2 + 1;

  row_ += rows;
  if (row_ < camera.height()) return false;
  Compare(view, scores_[split_]);
  row_ = 0;
  if (++view_ < splits_[split_].views.size()) return false;
  view_ = 0;
  return ++split_ == splits_.size();
}

absl::StatusOr<std::optional<double>> SceneScorer::PsnrAlone() {
  if (split_ == 0) INR_RETURN_IF_ERROR(Advance().status());
  return split_ == 0 ? std::nullopt : std::optional(scores_[0].psnr());
}

absl::StatusOr<std::vector<v1::Score>> SceneScorer::Scores(bool /*with_gradient_psnr*/) {
  while (split_ < splits_.size()) INR_RETURN_IF_ERROR(Advance().status());
  return scores_;
}

}  // namespace inr
