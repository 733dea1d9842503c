#include "server/evaluation/scorer.h"

#include <algorithm>
#include <span>

#include "absl/base/no_destructor.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/evaluation/gradient_psnr.h"
#include "server/evaluation/measures.h"

namespace inr {
namespace {

constexpr int64_t kBandValues = 1 << 23;
// A task, which stays in cache.
constexpr int64_t kTileWidth = 128;
constexpr int64_t kTileHeight = 32;

// Whether the window of SSIM fits around `index`, or fits nowhere along this axis.
bool IsInner(int64_t index, int64_t size) {
  return size <= 2 * int64_t{kSsimRadius} || (index >= kSsimRadius && index < size - kSsimRadius);
}

}  // namespace

struct Scorer::Sums {
  Sums& operator+=(const Sums& other) {
    values += other.values;
    squares += other.squares;
    ssim += other.ssim;
    inner_values += other.inner_values;
    inner_ssim += other.inner_ssim;
    return *this;
  }

  double values = 0;
  double squares = 0;
  double ssim = 0;
  double inner_values = 0;
  double inner_ssim = 0;
};

const HoldOut& Scorer::hold_out() const {
  static const absl::NoDestructor<HoldOut> none;
  return options_.hold_out != nullptr ? *options_.hold_out : *none;
}

absl::Status Scorer::Cover(const RenderPlan& plan, int64_t top, int64_t bottom) {
  const int64_t row_values = plan.row_values();
  const int64_t stale = top < first_row_ ? std::ssize(rows_) : (top - first_row_) * row_values;
  rows_.erase(rows_.begin(), rows_.begin() + stale);
  first_row_ = top;
  rows_.reserve((bottom - top) * row_values);
  for (int64_t row = top + std::ssize(rows_) / row_values; row < bottom; row += plan.band_rows) {
    INR_RETURN_IF_ERROR(options_.check_active());
    const int64_t count = std::min(plan.band_rows, bottom - row) * row_values;
    rows_.resize(rows_.size() + count);
    if (absl::Status status = model_.Render(plan, row, std::span(rows_).last(count)); !status.ok()) {
      rows_.clear();
      return status;
    }
  }
  return absl::OkStatus();
}

Scorer::SplitSums Scorer::SumTile(const PixelBox& box, Depth depth) const {
  const int64_t width = truth_.domain.size(0);
  const int64_t channels = truth_.domain.channels();
  std::vector<float> map((box.right - box.left) * (box.bottom - box.top) * channels);
  if (depth >= Depth::kSsim) SsimMap(truth_, PeakOf(truth_.domain), rows_.data(), first_row_, box, map.data());

  const double per_step = 1.0 / FullScale(truth_.domain.element_type());
  const HoldOut& held = hold_out();
  const float* similarity = map.data();
  Sums seen_sums;
  Sums held_sums;
  truth_.values().Visit([&](auto stored) {
    for (int64_t y = box.top; y < box.bottom; ++y) {
      const bool inner_row = IsInner(y, truth_.domain.size(1));
      for (int64_t x = box.left; x < box.right; ++x) {
        const float* estimate = &rows_[((y - first_row_) * width + x) * channels];
        Sums pixel = {.values = static_cast<double>(channels)};
        for (int c = 0; c < channels; ++c) {
          const double error = estimate[c] - stored[(y * width + x) * channels + c] * per_step;
          pixel.squares += error * error;
          pixel.ssim += *similarity++;
        }
        if (inner_row && IsInner(x, width)) {
          pixel.inner_values = pixel.values;
          pixel.inner_ssim = pixel.ssim;
        }
        held.contains(y * width + x) ? held_sums += pixel : seen_sums += pixel;
      }
    }
  });
  return {seen_sums, held_sums};
}

void Scorer::AddBand(int64_t top, int64_t bottom, Depth depth, SplitSums& sums) const {
  const int64_t width = truth_.domain.size(0);
  const int64_t across = CeilDiv(width, kTileWidth);
  std::vector<SplitSums> tiles(across * CeilDiv(bottom - top, kTileHeight));
  compute_.ParallelFor(std::ssize(tiles), [&](int64_t tile) {
    const int64_t x = tile % across * kTileWidth;
    const int64_t y = top + tile / across * kTileHeight;
    tiles[tile] = SumTile({x, std::min(width, x + kTileWidth), y, std::min(bottom, y + kTileHeight)}, depth);
  });
  for (const SplitSums& tile : tiles) {
    sums[0] += tile[0];
    sums[1] += tile[1];
  }
}

absl::StatusOr<std::vector<v1::Score>> Scorer::Run(Depth depth) {
  v1::View view;
  *view.mutable_size() = truth_.domain.size();
  INR_ASSIGN_OR_RETURN(RenderPlan plan, PlanRender(view, model_.description().domain()));
  plan.level = options_.level;

  SplitSums sums;
  GradientPsnr gradients;
  const int64_t band = std::max(kTileHeight, kBandValues / plan.row_values());
  for (int64_t top = 0; top < plan.y.size; top += band) {
    const int64_t bottom = std::min(plan.y.size, top + band);
    INR_RETURN_IF_ERROR(
        Cover(plan, std::max<int64_t>(0, top - kSsimRadius), std::min(plan.y.size, bottom + kSsimRadius)));
    AddBand(top, bottom, depth, sums);
    for (int64_t row = top; options_.on_row && row < bottom; ++row) {
      options_.on_row(row, &rows_[(row - first_row_) * plan.row_values()]);
    }
    if (depth == Depth::kGradientPsnr) {
      INR_RETURN_IF_ERROR(gradients.Add(model_, options_.level, truth_, hold_out(), top * plan.x.size,
                                        bottom * plan.x.size, options_.check_active));
    }
  }

  std::vector<v1::Score> scores;
  for (const bool held_out : {false, true}) {
    const Sums& sum = sums[held_out ? 1 : 0];
    if (sum.values == 0) continue;
    v1::Score& score = scores.emplace_back();
    score.set_split(held_out ? v1::Score::HELD_OUT : options_.split);
    score.set_peak(PeakOf(truth_.domain));
    score.set_psnr(Psnr(sum.squares / sum.values, score.peak()));
    score.set_ssim(sum.inner_values > 0 ? sum.inner_ssim / sum.inner_values : sum.ssim / sum.values);
    if (depth == Depth::kGradientPsnr) score.set_gradient_psnr(gradients.Of(held_out));
  }
  return scores;
}

absl::StatusOr<std::optional<double>> Scorer::PsnrAlone() {
  INR_ASSIGN_OR_RETURN(const std::vector<v1::Score> scores, Run(Depth::kPsnr));
  return scores.front().psnr();
}

absl::StatusOr<std::vector<v1::Score>> Scorer::Scores(bool with_gradient_psnr) {
  return Run(with_gradient_psnr ? Depth::kGradientPsnr : Depth::kSsim);
}

}  // namespace inr
