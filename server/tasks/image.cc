#include "server/tasks/image.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"

#include "server/base/status.h"
#include "server/tasks/pixel_source.h"

namespace inr {
namespace {

class ImageTask final : public SignalTask {
 public:
  ImageTask(Signal signal, const Backend& backend)
      : signal_(std::move(signal)),
        range_(signal_.domain.max_value() - signal_.domain.min_value()),
        pixels_(signal_, backend.memory()),
        // A batch is drawn and backpropagated in chunks that stay in a CPU's cache, or that fill a GPU.
        position_(at::empty({backend.device->is_gpu() ? 1 << 20 : 1 << 16, 2}, backend.memory())),
        target_(position_.new_empty({position_.size(0), signal_.domain.channels()})) {}

  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    at::Tensor loss;
    for (int64_t first = 0; first < step.batch_size; first += position_.size(0)) {
      const at::Tensor position = position_.slice(0, 0, step.batch_size - first);
      const at::Tensor target = target_.slice(0, 0, step.batch_size - first);
      pixels_.Sample(step, first, position, target);
      const at::Tensor part =
          BackpropagatePointwise(field, position, target, 1.0 / (step.batch_size * target.size(1)), step.backend);
      loss = first == 0 ? part : loss.add(part);
    }
    return loss;
  }

  bool replayable() const override { return true; }

  double PsnrOfLoss(double loss) const override { return Psnr(loss * range_ * range_, peak()); }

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
  double peak() const { return signal_.domain.element_type() == v1::ELEMENT_TYPE_UINT8 || range_ == 0 ? 1 : range_; }

  Signal signal_;
  double range_;
  PixelSource pixels_;
  at::Tensor position_;
  at::Tensor target_;
};

}  // namespace

std::unique_ptr<SignalTask> MakeImageTask(Signal signal, const Backend& backend) {
  return std::make_unique<ImageTask>(std::move(signal), backend);
}

}  // namespace inr
