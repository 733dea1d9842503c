#include "server/tasks/pixel_source.h"

#include <algorithm>
#include <vector>

#include "ATen/ops/arange.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "ATen/ops/grid_sampler_2d.h"

#include "server/base/checked_size.h"
#include "server/evaluation/measures.h"
#include "server/kernels/math/scalar.h"
#include "server/networks/domain.h"
#include "server/tensors/formulas.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

// Pixels x channels, compressed if the domain has a knee, and otherwise shared with `signal`.
at::Tensor StoredPixels(const Signal& signal) {
  const Array& values = signal.values();
  const int64_t element_bytes = ElementBytes(values.type());
  const int channels = signal.domain.channels();
  const at::ScalarType type = element_bytes == 1 ? at::kByte : element_bytes == 2 ? at::kShort : at::kFloat;
  const at::Tensor pixels = at::from_blob(values.bytes().data(), {values.size() / channels, channels}, type);
  return signal.domain.knee() > 0 ? pixels.div(signal.domain.knee()).asinh_() : pixels;
}

// Everything but the pixels and the step.
kernels::PixelBatch LayoutOf(const v1::Domain& domain) {
  // A constant picture has no range, and any field reproduces it.
  const ValueScale scale(domain);
  const double per_unit = scale.range > 0 ? std::min(1 / scale.range, 1e38) : 0;
  return {.element_bytes = static_cast<int>(ElementBytes(domain.element_type())),
          .width = static_cast<int>(domain.size(0)),
          .height = static_cast<int>(domain.size(1)),
          .channels = domain.channels(),
          .gain = static_cast<float>(per_unit / FullScale(domain.element_type())),
          .bias = static_cast<float>(-scale.centre * per_unit)};
}

at::Tensor ToTargets(at::Tensor stored, const kernels::PixelBatch& batch) {
  if (batch.element_bytes == 2) stored = stored.to(at::kInt) & 0xffff;
  return stored.to(at::kFloat).mul(batch.gain).add_(batch.bias);
}

// Draws from `pixels`, which `batch` describes.
void Draw(const at::Tensor& pixels, kernels::PixelBatch batch, const Step& step, int64_t first,
          const at::Tensor& position, const at::Tensor& target) {
  batch.pixels = pixels.const_data_ptr();
  batch.size = step.batch_size;
  batch.seed = step.seed;
  batch.step = step.index.on_device();
  const int64_t count = position.size(0);
  if (step.backend.fuses(Device::Operation::kSampling)) {
    return step.backend.kernels().SamplePixels(batch, first, count, position.data_ptr<float>(),
                                               target.data_ptr<float>());
  }
  at::Tensor pixel, x, y;
  formulas::LocateSample(batch, kernels::scalar::DrawOf(batch, step.index.host()[0]),
                         at::arange(first, first + count, position.options().dtype(at::kLong)), pixel, x, y);
  position.select(1, 0).copy_(x);
  position.select(1, 1).copy_(y);
  target.copy_(ToTargets(pixels.index_select(0, pixel.to(at::kLong)), batch));
}

}  // namespace

at::Tensor InFieldUnits(const Signal& signal) {
  return ToTargets(StoredPixels(signal), LayoutOf(signal.domain))
      .view(signal.values().shape())
      .permute({2, 0, 1})
      .contiguous();
}

PixelSource::PixelSource(const Signal& signal, c10::Device memory, const HoldOut& hold_out)
    : pixels_(StoredPixels(signal)), batch_(LayoutOf(signal.domain)) {
  if (hold_out.count() > 0) {
    // The seen pixels make a picture of one row, and their centres another, so one draw from each gives a batch.
    const int64_t seen = pixels_.size(0) - hold_out.count();
    std::vector<int32_t> indices;
    std::vector<float> centres;
    indices.reserve(seen);
    centres.reserve(2 * seen);
    for (int32_t pixel = 0; pixel < pixels_.size(0); ++pixel) {
      if (hold_out.contains(pixel)) continue;
      indices.push_back(pixel);
      AppendCentre(pixel, batch_.width, batch_.height, centres);
    }
    pixels_ = pixels_.index_select(0, at::from_blob(indices.data(), {seen}, at::kInt));
    centres_ = at::empty({seen, 2}, memory).copy_(at::from_blob(centres.data(), {seen, 2}));
    batch_.width = static_cast<int>(seen);
    batch_.height = 1;
  }
  pixels_ = pixels_.to(memory);
}

void PixelSource::Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const {
  Draw(pixels_, batch_, step, first, position, target);
  if (!centres_.defined()) return;
  Draw(centres_, {.element_bytes = sizeof(float), .width = batch_.width, .height = 1, .channels = 2, .gain = 1}, step,
       first, position.new_empty(position.sizes()), position);
}

ContinuousSource::ContinuousSource(const Signal& signal, c10::Device memory)
    : picture_(InFieldUnits(signal).unsqueeze(0).to(memory)) {}

void ContinuousSource::Sample(const Step& step, int64_t first, const at::Tensor& position,
                              const at::Tensor& target) const {
  if (step.backend.device->is_gpu()) return SamplePiece(step, first, position, target);
  constexpr int64_t kPiece = 4096;
  step.backend.compute().ParallelFor(CeilDiv(position.size(0), kPiece), [&](int64_t piece) {
    UseLibTorchOnThisThread();
    const int64_t at = piece * kPiece;
    SamplePiece(step, first + at, position.slice(0, at, at + kPiece), target.slice(0, at, at + kPiece));
  });
}

void ContinuousSource::SamplePiece(const Step& step, int64_t first, const at::Tensor& position,
                                   const at::Tensor& target) const {
  constexpr int kBilinear = 0;
  constexpr int kBorder = 1;
  const at::TensorOptions integers = position.options().dtype(at::kLong);
  const uint32_t seed = kernels::scalar::Scramble(static_cast<uint32_t>(step.seed ^ (step.seed >> 32)));
  // Read on the device, so that a recorded step draws afresh.
  const at::Tensor index = at::for_blob(const_cast<int64_t*>(step.index.on_device()), {1})
                               .options(integers)
                               .target_device(position.device())
                               .make_tensor();
  const at::Tensor key = formulas::Scramble(formulas::AddLow(index, seed));
  const at::Tensor counters = at::arange(2 * first, 2 * first + position.numel(), integers);
  const at::Tensor bits = formulas::Scramble(counters.add_(key) & formulas::kLow32Bits);
  position.copy_(bits.view(position.sizes())).mul_(0x1p-32);
  const at::Tensor from_middle = position.mul(2).sub_(1).view({1, 1, -1, 2});
  target.copy_(at::grid_sampler_2d(picture_, from_middle, kBilinear, kBorder, /*align_corners=*/false)
                   .view({target.size(1), -1})
                   .t());
}

}  // namespace inr
