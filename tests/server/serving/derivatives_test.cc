#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "ATen/ops/full.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"

#include "server/serving/packing.h"
#include "server/serving/predictor.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
constexpr auto kGradient = v1::QueryRequest::GRADIENT;
constexpr auto kLaplacian = v1::QueryRequest::LAPLACIAN;

// Evenly spread, and 5% from the edges.
std::vector<float> Points() {
  std::vector<float> points;
  for (int i = 0; i < 3000; ++i) {
    for (const double step : {0.7548776662, 0.5698402910}) points.push_back(0.05 + 0.9 * std::fmod(i * step, 1));
  }
  return points;
}

std::vector<float> Ask(const Model& model, const std::vector<float>& points, const Question& question = {}) {
  std::vector<float> values(points.size() / 2 * question.values_per_point(model.description().domain()));
  ABSL_CHECK_OK(model.Query(points, values, question));
  return values;
}

// The root mean square error of the model's derivative, relative to the central differences of `truth`.
double RelativeError(const Model& model, Predictor::Derivative derivative, const Painter& truth, double h = 1e-4) {
  const std::vector<float> points = Points();
  const std::vector<float> answers = Ask(model, points, {derivative});
  const float* answer = answers.data();
  double error = 0;
  double size = 0;
  const auto compare = [&](double expected) {
    error += std::pow(*answer++ - expected, 2);
    size += expected * expected;
  };
  for (size_t i = 0; i < points.size(); i += 2) {
    for (int c = 0; c < model.description().domain().channels(); ++c) {
      const auto at = [&](double dx, double dy) { return truth(points[i] + dx, points[i + 1] + dy, c); };
      if (derivative == kLaplacian) {
        compare((at(h, 0) + at(-h, 0) + at(0, h) + at(0, -h) - 4 * at(0, 0)) / (h * h));
      } else {
        compare((at(h, 0) - at(-h, 0)) / (2 * h));
        compare((at(0, h) - at(0, -h)) / (2 * h));
      }
    }
  }
  return std::sqrt(error / size);
}

Painter ValuesOf(const Model& model) {
  return [&](double x, double y, int c) { return Ask(model, {static_cast<float>(x), static_cast<float>(y)})[c]; };
}

v1::FitOptions SmallSiren(int64_t steps) {
  v1::FitOptions options = Options("siren", {{"width", "48"},
                                             {"hidden_layers", "2"},
                                             {"first_omega", "10"},
                                             {"optimizer", "adam"},
                                             {"learning_rate", "0.001"},
                                             {"arithmetic", "single"}});
  options.set_batch_size(512);
  options.set_steps(steps);
  return options;
}

TEST(DerivativesTest, TheDefaultModelsGradientIsWithinFivePercent) {
  for (const auto type : {v1::ELEMENT_TYPE_FLOAT32, v1::ELEMENT_TYPE_UINT8}) {
    const auto model = FitToModel(Paint(64, 48, 3, Waves, type));
    EXPECT_LT(RelativeError(*model, kGradient, Waves), 0.05);
    EXPECT_LT(RelativeError(*model, kGradient, ValuesOf(*model)), 0.005);
  }
}

TEST(DerivativesTest, ASirensLaplacianIsWithinFivePercent) {
  const auto painter = [](double x, double y, int c) { return 40 * Waves(x, y, c) - 7; };
  const auto model = FitToModel(Paint(64, 48, 3, painter), Options("siren", {{"width", "64"}}));
  EXPECT_LT(RelativeError(*model, kGradient, painter), 0.02);
  EXPECT_LT(RelativeError(*model, kLaplacian, painter), 0.05);
  EXPECT_LT(RelativeError(*model, kLaplacian, ValuesOf(*model), 3e-3), 0.005);
}

TEST(DerivativesTest, EveryArchitectureMatchesFiniteDifferencesOrNamesWhatItLacks) {
  const Signal signal = Paint(24, 16, 2);
  const auto fit = [&](const std::string& architecture, std::map<std::string, std::string> settings) {
    settings.insert({{"width", "12"}, {"arithmetic", "single"}});
    v1::FitOptions options = Options(architecture, settings);
    options.set_steps(30);
    return FitToModel(signal, options);
  };
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    SCOPED_TRACE(architecture.name());
    std::shared_ptr<const Model> model = fit(architecture.name(), {});
    EXPECT_LT(RelativeError(*model, kGradient, ValuesOf(*model)), 0.05);
    if (const absl::Status refusal = model->Query({}, {}, {kLaplacian}); !refusal.ok()) {
      EXPECT_THAT(refusal, FailsWith(absl::StatusCode::kFailedPrecondition, "fit it with"));
      std::map<std::string, std::string> advised;
      for (const std::string_view word : absl::StrSplit(refusal.message(), ' ')) {
        if (absl::StrContains(word, '='))
          advised.insert(std::pair<std::string, std::string>(absl::StrSplit(word, '=')));
      }
      model = fit(architecture.name(), advised);
    }
    // Second differences of float32 values are too coarse here, so these are differences of the gradient.
    constexpr float kStep = 1.0F / 8192;
    double error = 0, size = 0;
    for (const float x : {0.13F, 0.37F, 0.58F, 0.81F}) {
      const std::vector<float> g =
          Ask(*model, {x + kStep, 0.3, x - kStep, 0.3, x, 0.3F + kStep, x, 0.3F - kStep}, {kGradient});
      const double expected = (g[0] - g[4] + g[9] - g[13]) / (2 * kStep);
      error += std::abs(Ask(*model, {x, 0.3}, {kLaplacian})[0] - expected);
      size += std::abs(expected);
    }
    EXPECT_LT(error, 0.01 * size);
  }
}

TEST(DerivativesTest, FollowTheKnee) {
  const auto lit = [](double x, double y, int c) {
    return Waves(x, y, c) * std::exp(6 * std::exp(-300 * (std::pow(x - 0.4, 2) + std::pow(y - 0.5, 2))));
  };
  const auto model = FitToModel(Paint(64, 48, 1, lit), SmallSiren(100));
  ASSERT_GT(model->description().domain().knee(), 0);
  EXPECT_LT(RelativeError(*model, kGradient, ValuesOf(*model)), 0.002);
  EXPECT_LT(RelativeError(*model, kLaplacian, ValuesOf(*model), 1e-3), 0.01);
}

TEST(DerivativesTest, BeyondAnEdgeAreThoseAtTheEdge) {
  for (const v1::FitOptions& options : {SmallSiren(20), Options("auto")}) {
    const auto model = FitToModel(Paint(16, 16, 1), options);
    const std::vector<float> edge = Ask(*model, {0, 1}, {kGradient});
    EXPECT_EQ(Ask(*model, {-2, 7}, {kGradient}), edge);
    const std::vector<float> inside = Ask(*model, {1e-6, 1 - 1e-6}, {kGradient});
    EXPECT_THAT(edge, ElementsAre(FloatNear(inside[0], 1e-2), FloatNear(inside[1], 1e-2)));
  }
}

TEST(DerivativesTest, AQuestionIsCheckedWithoutPoints) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  const auto model = FitToModel(Paint(8, 8, 1), SmallSiren(1));
  EXPECT_THAT(model->Query({}, {}, {kLaplacian}), IsOk());
  EXPECT_THAT(model->Query({}, {}, {.level = 0}), FailsWith(kInvalid, "only bacon and banf"));
  EXPECT_THAT(model->Query({}, {}, {static_cast<Predictor::Derivative>(9)}), FailsWith(kInvalid, "derivative is 9"));
  std::vector<float> values(2);
  EXPECT_THAT(model->Query(std::vector<float>{0, NAN}, values, {kGradient}), FailsWith(kInvalid, "finite"));
}

// (level + 1) * (x + y), which autograd finds no second derivative of.
class Slopes final : public ChainField {
 public:
  mutable int chains = 0;

 private:
  Chain chain(std::optional<int> level, const Backend& /*backend*/) const override {
    ++chains;
    return {.layers = {{at::full({1, 2}, level.value_or(9) + 1.0F)}}};
  }
};

TEST(PredictorTest, MakesItsLevelsChainOnce) {
  const v1::Domain domain = Paint(2, 1, 1, [](double x, double, int) { return x < 0.5 ? -1 : 1; }).domain;
  for (const Form form : {Form::kFused, Form::kPlain}) {
    const Slopes field;
    const Predictor predictor(field, domain, {form, &TestDevice(), Device::Priority::kQuery}, 2);
    const float point[] = {0.25, 0.5};
    float answers[4];
    predictor.Predict(point, 1, answers);
    predictor.Differentiate(kGradient, point, 1, answers + 1);
    predictor.Differentiate(kLaplacian, point, 1, answers + 3);
    EXPECT_THAT(answers, ElementsAre(4.5, 6, 6, 0));
    EXPECT_EQ(field.chains, 1);
  }
}

TEST(PackingTest, LeavesOutWhatOnlyServesTraining) {
  const auto declare = [](Parameters& parameters) {
    parameters.Declare({.name = "fixed", .shape = {3}, .trained = false});
    return &parameters.Declare({.name = "helper", .shape = {5}, .stored = false});
  };
  Parameters trained;
  declare(trained);
  trained.Initialize(0);
  EXPECT_EQ(trained.count(&Parameter::trained), 5);
  EXPECT_EQ(MaxPackedCount(trained, {}), 3);

  Parameters loaded;
  const Parameter* helper = declare(loaded);
  ASSERT_THAT(Unpack(Must(Pack(trained, {})), loaded), IsOk());
  loaded.MoveTo(c10::kCPU);
  EXPECT_FALSE(helper->value.defined());
}

}  // namespace
}  // namespace inr
