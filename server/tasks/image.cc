#include "server/tasks/image.h"

#include <cmath>
#include <utility>
#include <vector>

#include "ATen/ops/empty.h"

#include "server/evaluation/hold_out.h"
#include "server/evaluation/measures.h"
#include "server/evaluation/scorer.h"
#include "server/networks/domain.h"
#include "server/serving/predictor.h"
#include "server/tasks/pixel_source.h"

namespace inr {
namespace {

constexpr int64_t kProbePixels = 2048;

// The signal with nothing of its held-out pixels left, in its values or in what its domain measures.
Signal WithoutHeldOut(const Signal& signal, const HoldOut& hold_out) {
  if (hold_out.count() == 0) return signal;
  Signal seen = PictureSignal(hold_out.Fill(signal.values()), signal.domain.has_alpha());
  seen.domain.set_icc_profile(signal.domain.icc_profile());
  return seen;
}

// Weights give the answers that they gave before only on the same scale of values. So `domain` takes that of `start`,
// unless its values would then lie far from the -1/2 to 1/2 that training is tuned for, or in a small part of it.
void AdoptScale(const v1::Domain& start, v1::Domain& domain) {
  if ((start.element_type() == v1::ELEMENT_TYPE_FLOAT32) != (domain.element_type() == v1::ELEMENT_TYPE_FLOAT32)) return;
  const ValueScale scale(start);
  const double low = (Compress(domain.min_value(), start.knee()) - scale.centre) / scale.range;
  const double high = (Compress(domain.max_value(), start.knee()) - scale.centre) / scale.range;
  if (!(low >= -2 && high <= 2 && high - low >= 0.125)) return;
  domain.set_min_value(start.min_value());
  domain.set_max_value(start.max_value());
  domain.set_knee(start.knee());
}

class ImageTask final : public SignalTask {
 public:
  ImageTask(Signal signal, const Backend& backend, const TaskOptions& options)
      : hold_out_(signal.domain.size(0) * signal.domain.size(1), options.fit.hold_out(), options.fit.seed()),
        probe_(hold_out_.Subset(kProbePixels)),
        seen_(WithoutHeldOut(signal, hold_out_)),
        truth_{seen_.domain, std::move(signal.arrays)},
        compute_(backend.compute()),
        // A batch is drawn and backpropagated in chunks that stay in a CPU's cache, or that fill a GPU.
        position_(at::empty({backend.device->is_gpu() ? 1 << 20 : 1 << 16, 2}, backend.memory())),
        target_(position_.new_empty({position_.size(0), seen_.domain.channels()})) {
    if (options.start != nullptr) AdoptScale(*options.start, seen_.domain);
    if (options.fit.training().sampling() == v1::TrainingOptions::CONTINUOUS) {
      source_ = std::make_unique<ContinuousSource>(seen_, backend.memory());
    } else {
      source_ = std::make_unique<PixelSource>(seen_, backend.memory(), hold_out_);
    }
  }

  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    PointwiseLoss loss(field, step.backend);
    for (int64_t first = 0; first < step.batch_size; first += position_.size(0)) {
      const at::Tensor position = position_.slice(0, 0, step.batch_size - first);
      const at::Tensor target = target_.slice(0, 0, step.batch_size - first);
      source_->Sample(step, first, position, target);
      loss.Add(position, target, 1.0 / (step.batch_size * target.size(1)));
    }
    return loss.Finish();
  }

  bool replayable() const override { return true; }

  double PsnrOfLoss(double loss) const override {
    const double range = domain().max_value() - domain().min_value();
    return Psnr(loss * range * range, PeakOf(truth_.domain));
  }

  const v1::Domain& domain() const override { return seen_.domain; }

  at::Tensor Observed() const override { return InFieldUnits(seen_).add_(0.5).clamp_(0, 1); }

  int64_t probe_size() const override { return std::ssize(probe_); }

  double ProbePsnr(const Field& field, const Backend& backend) const override {
    const int channels = domain().channels();
    std::vector<float> points;
    for (const int64_t pixel : probe_) AppendCentre(pixel, domain().size(0), domain().size(1), points);
    std::vector<float> values(probe_.size() * channels);
    const Predictor predictor(field, domain(), backend);
    predictor.ForEachPiece(probe_size(), [&](int64_t first, int64_t count) {
      predictor.Predict(&points[2 * first], count, &values[first * channels]);
    });
    const double per_step = 1.0 / FullScale(domain().element_type());
    double squares = 0;
    truth_.values().Visit([&](auto stored) {
      for (size_t i = 0; i < values.size(); ++i) {
        squares += std::pow(values[i] - stored[probe_[i / channels] * channels + i % channels] * per_step, 2);
      }
    });
    return Psnr(squares / values.size(), PeakOf(truth_.domain));
  }

  std::unique_ptr<Scoring> ScorerOf(const Model& model) const override {
    return std::make_unique<Scorer>(model, truth_, compute_, Scorer::Options{.hold_out = &hold_out_});
  }

 private:
  HoldOut hold_out_;
  std::vector<int64_t> probe_;
  Signal seen_;   // All that training reads.
  Signal truth_;  // Every pixel, with the peak of the seen ones.
  Compute compute_;
  std::unique_ptr<SampleSource> source_;
  at::Tensor position_;
  at::Tensor target_;
};

}  // namespace

std::unique_ptr<SignalTask> MakeImageTask(Signal signal, const Backend& backend, const TaskOptions& options) {
  return std::make_unique<ImageTask>(std::move(signal), backend, options);
}

}  // namespace inr
