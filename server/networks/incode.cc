// INCODE (Kazerouni et al. 2024). The composer's activation is e^a sin(e^b omega z + c) + d, and the four scalars fold
// into the weights of a SIREN. They come from the signal alone, so a model stores them in place of what made them.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "ATen/TensorOperators.h"
#include "ATen/core/grad_mode.h"
#include "ATen/ops/layer_norm.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/silu.h"
#include "ATen/ops/tensor.h"
#include "absl/strings/str_cat.h"

#include "server/base/limits.h"
#include "server/extractors/extractor.h"
#include "server/networks/network.h"

namespace inr {
namespace {

constexpr int kScalars = 4;

// From the extractor's features to (a, b, c, d).
class Harmonizer {
 public:
  Harmonizer(const v1::IncodeOptions& options, int inputs, Parameters& parameters) {
    for (int index = 0; index <= options.harmonizer_layers(); ++index) {
      const bool last = index == options.harmonizer_layers();
      const int units = last         ? kScalars
                        : index == 0 ? options.harmonizer_width()
                                     : std::max(1, options.harmonizer_neck() >> (index - 1));
      const auto declare = [&](const char* part, std::vector<int64_t> shape, Parameter::Initializer initialize) {
        return &parameters.Declare({.name = absl::StrCat("harmonizer.", index, ".", part),
                                    .shape = std::move(shape),
                                    .initialize = std::move(initialize),
                                    .stored = false});
      };
      Stage& stage = stages_.emplace_back(Stage{declare("weight", {units, inputs}, Normal(0.001)),
                                                declare("bias", {units}, Constant(options.harmonizer_bias()))});
      if (options.harmonizer_norm() && !last) {
        stage.norm_weight = declare("norm.weight", {units}, Constant(1));
        stage.norm_bias = declare("norm.bias", {units}, Constant(0));
      }
      inputs = units;
    }
  }

  at::Tensor operator()(at::Tensor x) const {
    for (const Stage& stage : stages_) {
      x = at::linear(x, stage.weight->value, stage.bias->value);
      if (stage.norm_weight != nullptr)
        x = at::layer_norm(x, x.sizes(), stage.norm_weight->value, stage.norm_bias->value);
      if (&stage != &stages_.back()) x = at::silu(x);
    }
    return x;
  }

 private:
  struct Stage {
    const Parameter* weight;
    const Parameter* bias;
    const Parameter* norm_weight = nullptr;
    const Parameter* norm_bias = nullptr;
  };
  std::vector<Stage> stages_;
};

class Incode final : public Stack {
 public:
  Incode(NetworkParts& parts, const v1::IncodeOptions& incode)
      : Stack(parts, {{Kind::kSine, static_cast<float>(incode.first_omega())},
                      {Kind::kSine, static_cast<float>(incode.omega())},
                      [&](int index, int inputs) { return SirenBound(index, inputs, incode.omega()); }}),
        stored_(parts.parameters.Declare({.name = "scalars", .shape = {kScalars}, .trained = false})),
        extractor_(MakeExtractor(
            incode, parts.shape.observed_size.empty() ? parts.shape : FieldShape{parts.shape.observed_size, 3},
            parts.parameters)),
        harmonizer_(incode, extractor_->outputs(), parts.parameters),
        penalties_(parts.parameters.KeepConstant(at::tensor(
            {incode.amplitude_penalty(), incode.frequency_penalty(), incode.phase_penalty(), incode.offset_penalty()},
            at::kFloat))) {
    if (extractor_->working_bytes() > limits::kExtractorBytes) {
      throw std::invalid_argument(absl::StrCat("option thumbnail is ", incode.thumbnail(),
                                               ", with which the extractor needs ", extractor_->working_bytes() >> 20,
                                               " MiB; the limit is ", limits::kExtractorBytes >> 20));
    }
  }

  void Start(const FieldStart& start, const Backend& backend) override {
    const at::NoGradGuard no_gradients;
    extractor_->Start(start.observed(), start.pretrained, backend.memory());
    // A new harmonizer takes over from the scalars that the earlier one arrived at.
    shift_ = stored_.value.new_zeros({kScalars});
    if (start.continued) shift_ = stored_.value - Scalars();
  }

  at::Tensor Penalty() const override { return (-std::exchange(latest_, {})).relu().dot(penalties_); }

  void BeforeStore() override { stored_.value.copy_(Scalars()); }

 private:
  at::Tensor Scalars() const {
    if (!shift_.defined()) return stored_.value;
    return harmonizer_(extractor_->Latent()) + shift_;
  }

  void Append(Chain& chain, std::optional<int> level) const override {
    const at::Tensor scalars = Scalars();
    if (scalars.requires_grad()) latest_ = scalars;
    const std::vector<at::Tensor> raw = scalars.unbind();
    const at::Tensor amplitude = raw[0].exp();
    const at::Tensor frequency = raw[1].exp();
    const int first = chain.last() + 1;
    Stack::Append(chain, level);
    for (int index = first; index <= chain.last(); ++index) {
      Layer& layer = chain.layers[index];
      at::Tensor gain;
      if (index > first) {
        layer.bias = layer.bias.addcmul(layer.weight.sum(1), raw[3]);
        gain = amplitude;
      }
      if (index < chain.last()) {
        layer.bias = (layer.bias * frequency).add(raw[2], 1 / layer.activation.omega);
        gain = gain.defined() ? gain * frequency : frequency;
      }
      if (gain.defined()) layer.weight = layer.weight * gain;
    }
  }

  const Parameter& stored_;
  std::unique_ptr<Extractor> extractor_;
  Harmonizer harmonizer_;
  const at::Tensor& penalties_;

  // Only in training.
  at::Tensor shift_;
  mutable at::Tensor latest_;  // The scalars of this step, which the penalty shares.
};

}  // namespace

std::unique_ptr<Field> MakeIncode(NetworkParts parts) {
  return std::make_unique<Incode>(parts, parts.options.incode());
}

}  // namespace inr
