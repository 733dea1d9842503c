#include "server/extractors/sequence.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ATen/ops/conv1d.h"
#include "ATen/ops/max_pool1d.h"
#include "absl/strings/str_cat.h"

#include "server/base/checked_size.h"
#include "server/extractors/area_resize.h"

namespace inr {
namespace {

struct Stage {
  int outputs;
  int taps;
  int groups;
};
constexpr Stage kStages[] = {{32, 3, 1}, {64, 5, 32}, {64, 7, 64}};
// The least that leaves the last stage one sample. Shorter signals are stretched to it.
constexpr int64_t kMinSamples = 24;

class SequenceNet final : public Extractor {
 public:
  SequenceNet(const v1::IncodeOptions& options, const FieldShape& shape, Parameters& parameters)
      : Extractor(options, shape) {
    int inputs = shape.outputs;
    for (const auto& [units, taps, groups] : kStages) {
      const std::string name = absl::StrCat("conv", layers_.size() + 1);
      const int group_inputs = inputs / groups;
      const Parameter::Initializer initialize = Uniform(1 / std::sqrt(group_inputs * taps));
      layers_.push_back({Declare(name + ".weight", {units, group_inputs, taps}, initialize, parameters),
                         Declare(name + ".bias", {units}, initialize, parameters), groups});
      inputs = units;
    }
  }

  int outputs() const override { return std::rbegin(kStages)->outputs; }
  int64_t working_bytes() const override { return SaturatingProduct({SaturatingProduct(thumbnail_size()), 1200}); }

 private:
  struct Convolution {
    Parameter* weight;
    Parameter* bias;
    int groups;
  };

  at::Tensor Prepare(const at::Tensor& thumbnail) const override {
    const at::Tensor sequence = thumbnail.flatten(1);
    return AreaResize(sequence, 1, std::max(sequence.size(1), kMinSamples)).unsqueeze(0);
  }

  at::Tensor Features(const at::Tensor& input) const override {
    at::Tensor x = input;
    for (const Convolution& layer : layers_) {
      if (&layer != layers_.data()) x = at::max_pool1d(x, 2);
      x = at::conv1d(x, layer.weight->value, layer.bias->value, /*stride=*/1, /*padding=*/1, /*dilation=*/1,
                     layer.groups)
              .relu_();
    }
    return x.mean(2).flatten();
  }

  std::vector<Convolution> layers_;
};

}  // namespace

std::unique_ptr<Extractor> MakeSequenceNet(const v1::IncodeOptions& options, const FieldShape& shape,
                                           Parameters& parameters) {
  return std::make_unique<SequenceNet>(options, shape, parameters);
}

}  // namespace inr
