#include "server/tasks/pixel_source.h"

#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "gmock/gmock.h"

#include "server/networks/domain.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

// Bilinear, so that interpolation reproduces it.
double Saddle(double x, double y, int channel) { return 0.1 * channel + 0.3 * x + 0.4 * x * y; }

struct Batch {
  at::Tensor position;
  at::Tensor target;
};

Batch Draw(const SampleSource& source, int64_t step, int64_t size, int64_t first = 0, Form form = Form::kFused) {
  Uploaded<int64_t> index(1, c10::kCPU);
  index.host()[0] = step;
  index.Upload();
  const Batch batch = {at::empty({size - first, 2}), at::empty({size - first, 3})};
  source.Sample({index, 5, size, {form, &TestDevice(), Device::Priority::kTraining}}, first, batch.position,
                batch.target);
  return batch;
}

void ExpectSaddle(const Batch& batch, const v1::Domain& domain) {
  const ValueScale scale(domain);
  const auto inside = [&](int64_t i, int axis) {
    return std::clamp<double>(Elements(batch.position)[2 * i + axis], 0.5 / domain.size(axis),
                              1 - 0.5 / domain.size(axis));
  };
  for (int64_t i = 0; i < batch.target.numel(); ++i) {
    ASSERT_NEAR(scale.centre + scale.range * Elements(batch.target)[i],
                Saddle(inside(i / 3, 0), inside(i / 3, 1), i % 3), 2e-5);
  }
}

TEST(PixelSourceTest, AnEpochDrawsEachSeenPixelOnceAndNoOther) {
  const Signal signal = Paint(20, 10, 3, Saddle, v1::ELEMENT_TYPE_UINT16);
  const HoldOut hold_out(200, 0.25, 1);
  const PixelSource source(signal, c10::kCPU, hold_out);
  for (const Form form : {Form::kFused, Form::kPlain}) {
    std::vector<int> times(200);
    for (int step = 0; step < 3; ++step) {
      const Batch batch = Draw(source, step, 50, 0, form);
      ExpectSaddle(batch, signal.domain);
      const std::span<float> xy = Elements(batch.position);
      for (size_t i = 0; i < xy.size(); i += 2)
        ++times[static_cast<int>(xy[i + 1] * 10) * 20 + static_cast<int>(xy[i] * 20)];
    }
    for (int pixel = 0; pixel < 200; ++pixel) EXPECT_EQ(times[pixel], hold_out.contains(pixel) ? 0 : 1);
  }
}

TEST(ContinuousSourceTest, DrawsFreshUniformPositionsWithBilinearTargets) {
  const Signal signal = Paint(20, 10, 3, Saddle, v1::ELEMENT_TYPE_UINT16);
  const ContinuousSource source(signal, c10::kCPU);
  const Batch batch = Draw(source, 0, 8000);
  ExpectSaddle(batch, signal.domain);
  const at::Tensor cell = batch.position.mul(4).floor();
  const at::Tensor counts = cell.select(1, 0).add(cell.select(1, 1), 4).to(at::kLong).bincount();
  ASSERT_EQ(counts.numel(), 16);
  for (const int64_t count : Elements<int64_t>(counts)) EXPECT_NEAR(count, 500, 80);

  EXPECT_TRUE(Draw(source, 0, 8000, 100).position.equal(batch.position.slice(0, 100)));
  EXPECT_NEAR(Draw(source, 1, 8000).position.sub(batch.position).abs().mean().item<double>(), 1.0 / 3, 0.01);
}

}  // namespace
}  // namespace inr
