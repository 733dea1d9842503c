#include "server/tasks/image.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/kernels/sampling.h"
#include "server/networks/domain.h"

namespace inr {
namespace {

// A batch is drawn and backpropagated in chunks that stay in cache.
constexpr int64_t kChunkSamples = 1 << 16;
constexpr int64_t kSamplesPerTask = 1 << 13;

class ImageTask final : public SignalTask {
 public:
  explicit ImageTask(Signal signal)
      : signal_(std::move(signal)),
        scale_(signal_.domain),
        position_(at::empty({kChunkSamples, 2})),
        target_(at::empty({kChunkSamples, signal_.domain.channels()})) {}

  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    // A constant picture has no range, and any field reproduces it.
    const double per_unit = scale_.range > 0 ? std::min(1 / scale_.range, 1e38) : 0;
    const kernels::PixelBatch batch{.pixels = &signal_.values(),
                                    .size = step.batch_size,
                                    .seed = step.seed,
                                    .step = step.index,
                                    .gain = static_cast<float>(per_unit / FullScale(signal_.values().type())),
                                    .bias = static_cast<float>(-scale_.centre * per_unit)};
    const int channels = signal_.domain.channels();
    float* const position = position_.data_ptr<float>();
    float* const target = target_.data_ptr<float>();
    const at::Tensor loss = at::zeros({});
    for (int64_t first = 0; first < batch.size; first += kChunkSamples) {
      const int64_t count = std::min(kChunkSamples, batch.size - first);
      step.backend.compute.ParallelFor(CeilDiv(count, kSamplesPerTask), [&](int64_t task) {
        const int64_t at = task * kSamplesPerTask;
        kernels::SamplePixels(batch, first + at, std::min(kSamplesPerTask, count - at), position + at * 2,
                              target + at * channels);
      });
      loss.add_(BackpropagatePointwise(field, position_.narrow(0, 0, count), target_.narrow(0, 0, count),
                                       1.0 / (batch.size * channels), step.backend));
    }
    return loss;
  }

  double PsnrOfLoss(double loss) const override { return Psnr(loss * scale_.range * scale_.range, peak()); }

  absl::StatusOr<v1::Score> Score(const Model& model) const override {
    INR_ASSIGN_OR_RETURN(const RenderPlan plan, PlanRender({}, signal_.domain));
    const Array& pixels = signal_.values();
    const double per_step = 1.0 / FullScale(pixels.type());
    std::vector<float> band;
    double squares = 0;
    for (int64_t row = 0; row < plan.y.size; row += plan.band_rows) {
      band.resize(std::min(plan.band_rows, plan.y.size - row) * plan.row_values());
      INR_RETURN_IF_ERROR(model.Render(plan, row, band));
      squares += pixels.Visit([&](auto truth) {
        return std::transform_reduce(
            band.begin(), band.end(), &truth[row * plan.row_values()], 0.0, std::plus<>(),
            [&](double value, double stored) { return (value - stored * per_step) * (value - stored * per_step); });
      });
    }
    v1::Score score;
    score.set_split(v1::Score::TRAINING);
    score.set_psnr(Psnr(squares / pixels.size(), peak()));
    score.set_peak(peak());
    return score;
  }

 private:
  double peak() const {
    return signal_.domain.element_type() == v1::ELEMENT_TYPE_UINT8 || scale_.range == 0 ? 1 : scale_.range;
  }

  Signal signal_;
  ValueScale scale_;
  at::Tensor position_;
  at::Tensor target_;
};

}  // namespace

std::unique_ptr<SignalTask> MakeImageTask(Signal signal) { return std::make_unique<ImageTask>(std::move(signal)); }

}  // namespace inr
