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
#include "ATen/ops/zeros.h"
#include "gmock/gmock.h"

#include "server/networks/network.h"
#include "server/recipes/recipe.h"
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
    PointwiseLoss loss(field, step.backend);
    loss.Add(Lattice(), Ripples(Lattice()), 1.0 / (kSide * kSide));
    return loss.Finish();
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
  options.mutable_network();
  Recipe({}, options, /*on_gpu=*/false).DefaultTheRest();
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

// Two chains that are multiplied in LibTorch, so the field is not one Chain.
class Product final : public Field {
 public:
  explicit Product(Parameters& parameters)
      : first_(DefaultAffine("first", 2, 24, parameters)),
        second_(DefaultAffine("second", 2, 24, parameters)),
        last_(DefaultAffine("last", 24, 1, parameters)) {}

  NamedTensors Evaluate(const FieldInput& input, const Backend& backend) const override {
    constexpr kernels::Activation kFilter{Kind::kSine, 15};
    const at::Tensor product = RunChain({.layers = {first_.With(kFilter)}}, input.position, backend) *
                               RunChain({.layers = {second_.With(kFilter)}}, input.position, backend);
    return {{kValues, RunChain({.layers = {last_.With({})}}, product, backend)}};
  }

 private:
  Affine first_, second_, last_;
};

TEST(ExtensionTest, AFieldOfSeveralChainsFitsAndServes) {
  Parameters parameters;
  Product filters(parameters);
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
