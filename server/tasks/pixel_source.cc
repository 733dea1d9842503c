#include "server/tasks/pixel_source.h"

#include <algorithm>

#include "ATen/ops/arange.h"
#include "ATen/ops/from_blob.h"

#include "server/kernels/math/scalar.h"
#include "server/networks/domain.h"
#include "server/tensors/formulas.h"

namespace inr {

PixelSource::PixelSource(const Signal& signal, c10::Device memory) {
  const Array& values = signal.values();
  const int element_bytes = ElementBytes(values.type());
  const int channels = signal.domain.channels();
  const at::ScalarType type = element_bytes == 1 ? at::kByte : element_bytes == 2 ? at::kShort : at::kFloat;
  pixels_ = at::from_blob(values.bytes().data(), {values.size() / channels, channels}, type).to(memory);
  if (signal.domain.knee() > 0) pixels_ = pixels_.div(signal.domain.knee()).asinh_();

  // A constant picture has no range, and any field reproduces it.
  const ValueScale scale(signal.domain);
  const double per_unit = scale.range > 0 ? std::min(1 / scale.range, 1e38) : 0;
  batch_ = {.pixels = pixels_.const_data_ptr(),
            .element_bytes = element_bytes,
            .width = static_cast<int>(signal.domain.size(0)),
            .height = static_cast<int>(signal.domain.size(1)),
            .channels = channels,
            .gain = static_cast<float>(per_unit / FullScale(values.type())),
            .bias = static_cast<float>(-scale.centre * per_unit)};
}

void PixelSource::Sample(const Step& step, int64_t first, const at::Tensor& position, const at::Tensor& target) const {
  kernels::PixelBatch batch = batch_;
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
  at::Tensor stored = pixels_.index_select(0, pixel.to(at::kLong));
  if (batch.element_bytes == 2) stored = stored.to(at::kInt) & 0xffff;
  target.copy_(stored.to(at::kFloat) * batch.gain + batch.bias);
}

}  // namespace inr
