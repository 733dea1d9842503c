#include "server/extractors/mfcc.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "ATen/TensorOperators.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/constant_pad_nd.h"
#include "ATen/ops/fft_rfft.h"
#include "ATen/ops/hann_window.h"
#include "ATen/ops/linspace.h"

#include "server/base/checked_size.h"

namespace inr {
namespace {

constexpr int kWindow = 400;
constexpr int kHop = 160;
constexpr int kBands = 50;
constexpr double kNyquistHertz = 22050;
constexpr double kRangeDecibels = 80;
constexpr int kFramesAtOnce = 4096;

// Frequency bins x bands: triangles of height 1, evenly spaced on the HTK mel scale, log(1 + hertz / 700).
at::Tensor MelFilters() {
  const at::Tensor hertz = at::linspace(0, kNyquistHertz, kWindow / 2 + 1, at::kDouble).unsqueeze(1);
  const at::Tensor corners = 700 * at::linspace(0, std::log1p(kNyquistHertz / 700), kBands + 2, at::kDouble).expm1();
  const at::Tensor low = corners.narrow(0, 0, kBands);
  const at::Tensor peak = corners.narrow(0, 1, kBands);
  const at::Tensor high = corners.narrow(0, 2, kBands);
  return ((hertz - low) / (peak - low)).minimum((high - hertz) / (high - peak)).relu();
}

// The orthonormal DCT-II.
at::Tensor CosineTransform(const at::Tensor& bands) {
  const at::Tensor index = at::arange(kBands, at::kDouble);
  const at::Tensor basis = (index.outer(index + 0.5) * (std::numbers::pi / kBands)).cos() * std::sqrt(2.0 / kBands);
  basis[0].div_(std::numbers::sqrt2);
  return basis.mv(bands);
}

class Mfcc final : public Extractor {
 public:
  Mfcc(const v1::IncodeOptions& options, const FieldShape& shape) : Extractor(options, shape) {}

  int outputs() const override { return kBands; }
  int64_t working_bytes() const override { return SaturatingProduct({thumbnail_size().front(), 16}); }

 private:
  at::Tensor Prepare(const at::Tensor& thumbnail) const override {
    at::Tensor sound = thumbnail.mean(0).mul_(2).sub_(1);
    if (sound.numel() < kWindow) sound = at::constant_pad_nd(sound, {0, kWindow - sound.numel()});
    const at::Tensor window = at::hann_window(kWindow, at::kDouble);
    const at::Tensor filters = MelFilters();
    std::vector<at::Tensor> powers;
    for (const at::Tensor& frames : sound.unfold(0, kWindow, kHop).split(kFramesAtOnce)) {
      powers.push_back(at::fft_rfft(frames * window).abs().square().mm(filters));
    }
    const at::Tensor decibels = at::cat(powers).clamp_min_(1e-10).log10_().mul_(10);
    return CosineTransform(decibels.clamp_min_(decibels.max() - kRangeDecibels).mean(0));
  }

  at::Tensor Features(const at::Tensor& input) const override { return input; }
};

}  // namespace

std::unique_ptr<Extractor> MakeMfcc(const v1::IncodeOptions& options, const FieldShape& shape) {
  return std::make_unique<Mfcc>(options, shape);
}

}  // namespace inr
