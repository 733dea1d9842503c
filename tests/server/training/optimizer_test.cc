#include "server/training/optimizer.h"

#include <cmath>
#include <map>
#include <numbers>
#include <string>
#include <vector>

#include "ATen/ops/linalg_svdvals.h"
#include "gmock/gmock.h"

#include "server/networks/option_fields.h"
#include "tests/support/status_testing.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

v1::TrainingOptions Training(std::map<std::string, std::string> settings) {
  settings.insert({{"learning_rate", "0.1"},
                   {"schedule", "exponential"},
                   {"decay", "1"},
                   {"beta1", "0.9"},
                   {"beta2", "0.5"},
                   {"epsilon", "1e-8"}});
  v1::FitOptions options;
  options.mutable_training();
  for (const auto& [name, text] : settings) ABSL_CHECK_OK(SetOption(options, name, text));
  return options.training();
}

TEST(OptimizerTest, EachRuleMatchesItsEquations) {
  const std::vector<double> gradients = {4, -1, 0.5, 0.1, 2};
  for (const std::string rule : {"adam", "amsgrad", "rmsprop"}) {
    for (const Form form : {Form::kFused, Form::kPlain}) {
      Parameters parameters;
      const Parameter& x = parameters.Declare({"x", {1}});
      const Parameter& fixed =
          parameters.Declare({.name = "fixed", .shape = {1}, .initialize = Constant(3), .trained = false});
      parameters.Initialize(0);
      Optimizer optimizer(Training({{"optimizer", rule}}), parameters, TestBackend(form));
      double expected = 0, mean = 0, square = 0, peak = 0;
      for (int step = 1; step <= 5; ++step) {
        const double g = gradients[step - 1];
        GradientOf(x.value).fill_(g);
        optimizer.Plan((step - 1) / 5.0, step / 5.0);
        optimizer.Apply();
        mean = 0.9 * mean + 0.1 * g;
        square = 0.5 * square + 0.5 * g * g;
        peak = rule == "amsgrad" ? std::max(peak, square) : square;
        expected -=
            0.1 * (rule == "rmsprop" ? g / std::sqrt(square)
                                     : mean / (1 - std::pow(0.9, step)) / std::sqrt(peak / (1 - std::pow(0.5, step))));
        EXPECT_NEAR(x.value.item<double>(), expected, 1e-6) << rule << " at step " << step;
      }
      EXPECT_EQ(fixed.value.item<double>(), 3);
    }
  }
}

TEST(OptimizerTest, MuonStepsAlikeInStrongAndWeakDirections) {
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{24, 70}, {70, 24}}) {
    Parameters parameters;
    const Parameter& matrix =
        parameters.Declare({.name = "matrix", .shape = shape, .matrix_bound = std::numbers::sqrt3});
    parameters.Initialize(0);
    Optimizer optimizer(Training({{"optimizer", "muon"}, {"matrix_learning_rate", "0.5"}}), parameters,
                        TestBackend(Form::kFused));
    // Its mean is one direction, some thirty times as strong as the weakest.
    const at::Tensor gradient = RandomTensors().Uniform(shape, 0.5, 2.5) * 1e-6;
    GradientOf(matrix.value).copy_(gradient);
    optimizer.Plan(0, 0.1);
    optimizer.Apply();
    const at::Tensor strengths = at::linalg_svdvals(matrix.value.detach()) / (0.5 * std::sqrt(70));
    EXPECT_GT(strengths.min().item<double>(), 0.5);
    EXPECT_LT(strengths.max().item<double>(), 1.5);
    EXPECT_LT((matrix.value * gradient).sum().item<double>(), 0);
    EXPECT_EQ(matrix.value.grad().count_nonzero().item<int64_t>(), 0);
  }
}

TEST(ScheduleTest, DecaysExponentiallyOrOnPlateaus) {
  EXPECT_NEAR(Schedule(Training({{"decay", "0.01"}})).At(0.5), 0.1, 1e-12);
  Schedule plateau(Training({{"schedule", "plateau"}, {"decay", "0.5"}}));
  plateau.Observe(1, 1);
  for (int step = 0; step < 100; ++step) plateau.Observe(0.99999, 1);
  EXPECT_EQ(plateau.At(0.9), 1);
  plateau.Observe(1, 1);
  EXPECT_EQ(plateau.At(0.9), 0.5);
  for (int i = 0; i < 50; ++i) plateau.Observe(1, 101);
  EXPECT_NEAR(plateau.At(0.9) * 0.1, 1e-5, 1e-12);
}

}  // namespace
}  // namespace inr
