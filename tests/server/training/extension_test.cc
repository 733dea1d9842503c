// Fields and tasks that stress the engine's interfaces in ways that the built-in ones do not. Each is written against
// the public headers alone, and trained by the same Trainer.
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "ATen/ops/arange.h"
#include "ATen/ops/avg_pool2d.h"
#include "ATen/ops/cartesian_prod.h"
#include "ATen/ops/cat.h"
#include "ATen/ops/conv2d.h"
#include "ATen/ops/linear.h"
#include "ATen/ops/silu.h"
#include "ATen/ops/softplus.h"
#include "ATen/ops/tensor.h"
#include "ATen/ops/view_as_real.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

#include "server/render/rays.h"
#include "server/serving/predictor.h"
#include "server/training/trainer.h"
#include "tests/support/painted_signal.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using Kind = kernels::Activation::Kind;

constexpr int kSide = 24;

// The pixel centres of a square picture, in row order.
at::Tensor Lattice(int side = kSide) {
  const at::Tensor centres = (at::arange(side, at::kFloat) + 0.5) / side;
  return at::cartesian_prod({centres, centres}).flip(1);
}

at::Tensor Ripples(const at::Tensor& position) {
  return (0.3 * (position.select(1, 0) * 14).sin() * (position.select(1, 1) * 9).cos()).unsqueeze(1);
}

at::Tensor Values(const Field& field, const at::Tensor& position, Form form = Form::kFused) {
  return field.Evaluate({position}, TestBackend(form)).at(Field::kValues);
}

double Psnr(const at::Tensor& estimate, const at::Tensor& truth) {
  return Task::Psnr((estimate - truth).square().mean().item<double>(), 1);
}

Affine DefaultAffine(const std::string& name, int inputs, int outputs, Parameters& parameters) {
  return {name, inputs, outputs, Uniform(1 / std::sqrt(inputs)), Uniform(1 / std::sqrt(inputs)), parameters};
}

class LossTask final : public Task {
 public:
  explicit LossTask(std::function<at::Tensor(const Field&, const Step&)> loss) : loss_(std::move(loss)) {}

  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    const at::Tensor loss = loss_(field, step);
    loss.backward();
    return loss.detach();
  }

 private:
  std::function<at::Tensor(const Field&, const Step&)> loss_;
};

class RipplesTask final : public Task {
 public:
  at::Tensor Backpropagate(const Field& field, const Step& step) override {
    calls_.add_(1);
    return BackpropagatePointwise(field, Lattice(), Ripples(Lattice()), 1.0 / (kSide * kSide), step.backend);
  }
  NamedTensors state() const override { return {{"calls", calls_}}; }

 private:
  at::Tensor calls_ = at::zeros({1});
};

v1::FitOptions Budget(int64_t steps, double learning_rate) {
  v1::FitOptions options;
  options.set_steps(steps);
  options.mutable_training()->set_learning_rate(learning_rate);
  options.mutable_training()->set_grid_learning_rate(0.05);
  return options;
}

void Train(Parameters& parameters, Field& field, Task& task, const v1::FitOptions& options) {
  parameters.Initialize(0);
  Trainer trainer(options, parameters, field, task, TestBackend(Form::kFused));
  while (!trainer.budget_spent()) ABSL_CHECK_OK(trainer.Run());
}

// Fits the ripples, checks that both forms of the result agree, and returns its PSNR between the training pixels.
double FitRipples(Parameters& parameters, Field& field, const v1::FitOptions& options) {
  RipplesTask task;
  Train(parameters, field, task, options);
  const at::Tensor between = Lattice(kSide - 1) * (kSide - 1) / kSide + 0.5 / kSide;
  EXPECT_TRUE(Close(Values(field, between), Values(field, between, Form::kPlain), 1e-4));
  return Psnr(Values(field, between), Ripples(between));
}

// WIRE: complex layers are real block matrices, and the activation works on pairs.
class Wire final : public ChainField {
 public:
  explicit Wire(Parameters& parameters)
      : first_(DefaultAffine("first", 2, kWidth, parameters)),
        real_(DefaultAffine("real", kWidth, kWidth, parameters)),
        imaginary_(DefaultAffine("imaginary", kWidth, kWidth, parameters)),
        last_(DefaultAffine("last", 2 * kWidth, 1, parameters)) {}

  // The same in LibTorch's complex numbers.
  at::Tensor InComplexNumbers(const at::Tensor& position) const {
    const c10::complex<double> i(0, 1);
    const auto gabor = [&](const at::Tensor& z) {
      return (z * (i * double{kGabor.omega}) - (z * kGabor.scale).abs().square()).exp();
    };
    const at::Tensor x = gabor(at::linear(position, first_.weight->value, first_.bias->value));
    const at::Tensor y = gabor(at::linear(x, real_.weight->value + imaginary_.weight->value * i,
                                          real_.bias->value + imaginary_.bias->value * i));
    return at::linear(at::view_as_real(y).transpose(1, 2).flatten(1), last_.weight->value, last_.bias->value);
  }

 private:
  static constexpr int kWidth = 20;
  static constexpr kernels::Activation kGabor{Kind::kComplexGabor, 5, 3};

  Chain chain(std::optional<int> /*level*/, const Backend& /*backend*/) const override {
    const auto real_only = [](const at::Tensor& real) { return at::cat({real, real * 0}); };
    const at::Tensor &a = real_.weight->value, &b = imaginary_.weight->value;
    return {.layers = {{real_only(first_.weight->value), real_only(first_.bias->value), kGabor},
                       {at::cat({at::cat({a, -b}, 1), at::cat({b, a}, 1)}),
                        at::cat({real_.bias->value, imaginary_.bias->value}), kGabor},
                       last_.With({})}};
  }

  Affine first_, real_, imaginary_, last_;
};

TEST(ExtensionTest, WireFits) {
  Parameters parameters;
  Wire wire(parameters);
  EXPECT_GT(FitRipples(parameters, wire, Budget(600, 0.02)), 40);
  EXPECT_TRUE(Close(Values(wire, Lattice()), wire.InComplexNumbers(Lattice()), 1e-4));
}

// INCODE: a harmonizer reads features of the signal and gives (a, b, c, d) for e^a sin(e^b omega z + c) + d. They fold
// into the weights of a SIREN, so the field is still one Chain.
class Incode final : public ChainField {
 public:
  explicit Incode(Parameters& parameters)
      : extractor_(&parameters.Declare({"extractor", {8, 1, 3, 3}, Uniform(1)})),
        hidden_(DefaultAffine("harmonizer.0", 8, 8, parameters)),
        output_(
            "harmonizer.1", 8, 4, Uniform(0.01),
            [](const at::Tensor& bias, const at::Generator&) { bias.fill_(0.312); }, parameters) {
    for (const auto& [inputs, outputs] : {std::pair(2, 32), {32, 32}, {32, 1}}) {
      const double bound = composer_.empty() ? 0.5 : std::sqrt(6.0 / inputs) / kOmega;
      composer_.emplace_back(absl::StrCat("composer.", composer_.size()), inputs, outputs, Uniform(bound), Uniform(0.2),
                             parameters);
    }
  }

  at::Tensor Penalty() const override {
    return ((-Scalars()).relu() * at::tensor({0.1993F, 0.0196F, 0.0588F, 0.0269F})).sum();
  }

  // The paper's equation, unfolded.
  at::Tensor AsPublished(at::Tensor x) const {
    const at::Tensor s = Scalars();
    for (const Affine& layer : composer_) {
      x = at::linear(x, layer.weight->value, layer.bias->value);
      if (&layer != &composer_.back()) x = s[0].exp() * (s[1].exp() * kOmega * x + s[2]).sin() + s[3];
    }
    return x;
  }

 private:
  static constexpr float kOmega = 10;

  at::Tensor Scalars() const {
    const at::Tensor latent =
        at::conv2d(Ripples(Lattice()).view({1, 1, kSide, kSide}), extractor_->value).relu().mean({0, 2, 3});
    return at::linear(at::silu(at::linear(latent, hidden_.weight->value, hidden_.bias->value)), output_.weight->value,
                      output_.bias->value);
  }

  Chain chain(std::optional<int> /*level*/, const Backend& /*backend*/) const override {
    const at::Tensor s = Scalars();
    Chain chain;
    for (const Affine& affine : composer_) {
      Layer layer = affine.With({});
      if (!chain.layers.empty()) layer = {layer.weight * s[0].exp(), layer.bias + layer.weight.sum(1) * s[3]};
      if (&affine != &composer_.back())
        layer = {layer.weight * s[1].exp(), layer.bias * s[1].exp() + s[2] / kOmega, {Kind::kSine, kOmega}};
      chain.layers.push_back(layer);
    }
    return chain;
  }

  const Parameter* extractor_;
  Affine hidden_, output_;
  std::vector<Affine> composer_;
};

TEST(ExtensionTest, IncodeFitsAndItsGradientsReachTheExtractor) {
  Parameters parameters;
  Incode incode(parameters);
  EXPECT_GT(FitRipples(parameters, incode, Budget(400, 0.005)), 40);
  EXPECT_TRUE(Close(Values(incode, Lattice()), incode.AsPublished(Lattice()), 1e-4));

  const at::Tensor& extractor = parameters.begin()->value;
  BackpropagatePointwise(incode, Lattice(), at::zeros({kSide * kSide, 1}), 1, TestBackend(Form::kFused));
  const at::Tensor through_shortcut = std::exchange(extractor.mutable_grad(), {});
  incode.AsPublished(Lattice()).square().sum().backward();
  EXPECT_GT(extractor.grad().abs().max().item<float>(), 0);
  EXPECT_TRUE(Close(through_shortcut, extractor.grad(), 1e-3));
}

// A multiplicative filter network: chains gate each other, so it is not one Chain.
class Filters final : public Field {
 public:
  explicit Filters(Parameters& parameters)
      : first_(DefaultAffine("filter.0", 2, 24, parameters)),
        second_(DefaultAffine("filter.1", 2, 24, parameters)),
        mix_(DefaultAffine("mix", 24, 24, parameters)),
        last_(DefaultAffine("last", 24, 1, parameters)) {}

  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const override {
    constexpr kernels::Activation kFilter{Kind::kSine, 15};
    Layer mix = mix_.With({});
    mix.gate = RunChain({.layers = {second_.With(kFilter)}}, input.position, backend);
    return {{kValues, RunChain({.layers = {first_.With(kFilter), mix, last_.With({})}}, input.position, backend)}};
  }

 private:
  Affine first_, second_, mix_, last_;
};

TEST(ExtensionTest, GatedChainsFitAndServe) {
  Parameters parameters;
  Filters filters(parameters);
  EXPECT_GT(FitRipples(parameters, filters, Budget(300, 0.01)), 40);

  const v1::Domain domain =
      Paint(2, 1, 1, [](double x, double /*y*/, int /*c*/) { return 4 * x; }).domain;  // From 1 to 3.
  const at::Tensor points = Lattice().contiguous(), served = at::zeros({kSide * kSide, 1});
  Predictor(filters, domain, TestBackend(Form::kFused))
      .Predict(Elements(points).data(), kSide * kSide, Elements(served).data());
  EXPECT_TRUE(Close(served, 2 + 2 * Values(filters, points), 1e-6));
}

std::unique_ptr<Field> SmallGrid(const FieldShape& shape, Parameters& parameters) {
  v1::FitOptions options =
      Must(PlanFit(Options("multi-grid", {{"levels", "2"}}), Paint(shape.size[0], 1, shape.outputs).domain));
  return MakeField(options, shape, parameters);
}

TEST(ExtensionTest, ABlurOperatorIsUndone) {
  // The fit sees only 3x3 means of the picture, and is scored on the sharp one.
  const auto blur = [](const at::Tensor& values) {
    return at::avg_pool2d(values.view({1, kSide, kSide}), 3, 1, 1, false, false);
  };
  const at::Tensor sharp = Ripples(Lattice());
  const at::Tensor observed = blur(sharp);
  LossTask task([&](const Field& field, const Step& step) {
    return (blur(field.Evaluate({Lattice()}, step.backend).at(Field::kValues)) - observed).square().mean();
  });
  Parameters parameters;
  const std::unique_ptr<Field> field = SmallGrid({{kSide, kSide}, 1}, parameters);
  Train(parameters, *field, task, Budget(300, 0.001));
  EXPECT_GT(Psnr(Values(*field, Lattice()), sharp), Psnr(observed.view_as(sharp), sharp) + 10);
}

// Density from position, and colour from position and direction.
class Radiance final : public Field {
 public:
  explicit Radiance(Parameters& parameters)
      : grid_(SmallGrid({{8, 8, 8}, 4}, parameters)), colour_(DefaultAffine("colour", 6, 3, parameters)) {}

  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const override {
    const at::Tensor features = grid_->Evaluate(input, backend).at(kValues);
    const at::Tensor seen = at::cat({features.slice(1, 0, 3), input.direction}, 1);
    return {{"density", at::softplus(features.select(1, 3) * 5)},
            {"colour", RunChain({.layers = {colour_.With({Kind::kSigmoid})}}, seen, backend)}};
  }

 private:
  std::unique_ptr<Field> grid_;
  Affine colour_;
};

// A ball of fog whose colour is its position.
class Fog final : public Field {
 public:
  NamedTensors Evaluate(const FieldInput& input, const Backend& /*backend*/) const override {
    return {{"density", 12 * ((input.position - 0.5).square().sum(1) * -20).exp()}, {"colour", input.position}};
  }
};

TEST(ExtensionTest, ARaggedBatchOfRaysFits) {
  RandomTensors random;
  // Renders new rays from all around with both fields. Some miss the cube.
  const auto error = [&](const Field& field, const Backend& backend) {
    const auto unit = [](const at::Tensor& v) { return v / v.norm(2, 1, true); };
    const at::Tensor origins = 0.5 + 2 * unit(random.Uniform({256, 3}, -1, 1));
    const at::Tensor directions = unit(random.Uniform({256, 3}, -0.2, 1.2) - origins);
    const RaySamples samples = March(origins, directions, 0.08);
    EXPECT_EQ(samples.first.diff().min().item<int64_t>(), 0);
    EXPECT_GT(samples.first.diff().max().item<int64_t>(), 12);
    const auto render = [&](const Field& scene) {
      const NamedTensors outputs = scene.Evaluate({samples.position, directions.index_select(0, samples.ray)}, backend);
      return Composite(samples, outputs.at("density"), outputs.at("colour"), backend);
    };
    return (render(field) - render(Fog())).square().mean();
  };
  LossTask task([&](const Field& field, const Step& step) { return error(field, step.backend); });
  Parameters parameters;
  Radiance radiance(parameters);
  Train(parameters, radiance, task, Budget(300, 0.02));
  EXPECT_GT(Task::Psnr(error(radiance, TestBackend(Form::kFused)).item<double>(), 1), 35);
}

// A sum of sines that uses the trainer's hooks: its bias trains only in the second half, its frequencies are bounded,
// and it doubles its width at a third of the budget.
class Growing final : public ChainField {
 public:
  explicit Growing(Parameters& parameters)
      : frequencies(parameters.Declare({"frequencies", {4, 2}, Uniform(1)})),
        amplitudes(parameters.Declare({"amplitudes", {1, 4}, Uniform(1)})),
        bias(parameters.Declare({.name = "bias", .shape = {1}, .phase_begin = 0.5})) {}

  void AfterStep(double progress) override {
    frequencies.value.clamp_(-0.5, 0.5);
    if (progress < 1.0 / 3 || amplitudes.value.numel() == 8) return;
    frequencies.value = at::cat({frequencies.value, frequencies.value / 2}).set_requires_grad(true);
    amplitudes.value = at::cat({amplitudes.value, amplitudes.value * 0}, 1).set_requires_grad(true);
  }

  Parameter &frequencies, &amplitudes, &bias;

 private:
  Chain chain(std::optional<int> /*level*/, const Backend& /*backend*/) const override {
    return {.layers = {{frequencies.value, {}, {Kind::kSine, 10}}, {amplitudes.value, bias.value}}};
  }
};

TEST(ExtensionTest, PhasesProjectionsResizingAndTaskStateSurviveACheckpoint) {
  struct Run {
    Parameters parameters;
    Growing field{parameters};
    RipplesTask task;
    Trainer trainer{Budget(30, 0.1), parameters, field, task, TestBackend(Form::kFused)};
    Run() { parameters.Initialize(0); }
  } unbroken, resumed;
  for (int step = 0; step < 14; ++step) ASSERT_THAT(unbroken.trainer.Run(), IsOk());
  EXPECT_EQ(unbroken.field.bias.value.item<float>(), 0);
  ASSERT_THAT(resumed.trainer.Restore(unbroken.trainer.Checkpoint()), IsOk());
  for (Run* run : {&unbroken, &resumed}) {
    while (!run->trainer.budget_spent()) ASSERT_THAT(run->trainer.Run(), IsOk());
    EXPECT_NE(run->field.bias.value.item<float>(), 0);
    EXPECT_LE(run->field.frequencies.value.abs().max().item<float>(), 0.5);
    EXPECT_EQ(run->field.amplitudes.value.count_nonzero().item<int64_t>(), 8);
    EXPECT_EQ(run->task.state().at("calls").item<float>(), 30);
  }
  EXPECT_TRUE(Values(resumed.field, Lattice()).equal(Values(unbroken.field, Lattice())));
}

}  // namespace
}  // namespace inr
