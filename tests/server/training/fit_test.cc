#include "server/training/fit.h"

#include <cmath>
#include <string>
#include <vector>

#include "gmock/gmock.h"

#include "tests/support/painted_signal.h"

namespace inr {
namespace {

// Fine detail in a disc, and little elsewhere.
double Medal(double x, double y, int channel) {
  const double radius = std::hypot(x - 0.6, y - 0.4);
  return 0.8 * Waves(x, y, channel) + (radius < 0.2 ? 0.1 + 0.1 * std::sin(900 * radius * radius) : 0.1);
}

double Psnr(const Signal& signal, const v1::FitOptions& options = {}) {
  return FitToModel(signal, options)->description().scores(0).psnr();
}

std::vector<std::string> ArchitectureNames() {
  std::vector<std::string> names;
  for (const v1::Architecture& architecture : PictureArchitectures()) names.push_back(architecture.name());
  return names;
}

class EachArchitecture : public testing::TestWithParam<std::string> {
 protected:
  static v1::FitOptions ForSteps(int64_t steps) {
    v1::FitOptions options = Options(GetParam());
    options.set_steps(steps);
    options.set_max_parameters(3000);
    return options;
  }
};
INSTANTIATE_TEST_SUITE_P(, EachArchitecture, testing::ValuesIn(ArchitectureNames()), [](const auto& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST_P(EachArchitecture, FitsWithinItsBudgetAndReportsItsTrueScore) {
  const Signal signal = Paint(64, 48, 3, Waves, v1::ELEMENT_TYPE_UINT8);
  const auto model = FitToModel(signal, ForSteps(600));
  EXPECT_LE(model->description().parameter_count(), 3000);
  EXPECT_EQ(model->description().steps(), 600);

  std::vector<float> values(signal.values().size());
  ASSERT_THAT(model->Render(Must(PlanRender({}, signal.domain)), 0, values), IsOk());
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i)
    squares += std::pow(values[i] - signal.values().values<uint8_t>()[i] / 255.0, 2);
  const double psnr = -10 * std::log10(squares / values.size());
  // BACON is periodic, and these waves are not.
  EXPECT_GT(psnr, GetParam() == "bacon" ? 25 : 38);
  EXPECT_NEAR(model->description().scores(0).psnr(), psnr, 1e-6);
  EXPECT_EQ(model->description().scores(0).peak(), 1);
}

TEST_P(EachArchitecture, ResumingOnOtherThreadsGivesTheSameBytes) {
  const Signal signal = Paint(90, 70, 3, Medal, v1::ELEMENT_TYPE_UINT8);
  const v1::FitOptions options = Must(PlanFit(ForSteps(30), signal.domain));
  std::string checkpoint;
  for (int threads = 1;; threads = threads % 7 + 1) {
    ComputePool pool(threads);
    const Device device(pool);
    const auto fit = Must(Fit::Create(options, {signal}, checkpoint, device));
    if (fit->done()) {
      EXPECT_TRUE(FinishFit(*fit) == FitToFile(signal, options));
      return;
    }
    ASSERT_THAT(fit->Advance(absl::ZeroDuration()), IsOk());
    checkpoint.clear();
    ASSERT_THAT(fit->WriteCheckpoint(AppendTo(checkpoint)), IsOk());
  }
}

TEST_P(EachArchitecture, TheSeedChangesTheFit) {
  const Signal signal = Paint(90, 70, 1, Medal);
  v1::FitOptions options = ForSteps(5);
  const double first = Psnr(signal, options);
  options.set_seed(1);
  EXPECT_NE(Psnr(signal, options), first);
}

TEST(FitTest, DefaultsReproduceEveryShapeAndDepth) {
  const std::pair<int64_t, int64_t> sizes[] = {{1, 1}, {1, 40}, {33, 1}, {2, 3}, {7, 5}, {45, 31}};
  for (const auto& [width, height] : sizes) {
    for (int channels = 1; channels <= 4; ++channels) {
      for (const auto type : {v1::ELEMENT_TYPE_UINT8, v1::ELEMENT_TYPE_UINT16, v1::ELEMENT_TYPE_FLOAT32}) {
        EXPECT_GT(Psnr(Paint(width, height, channels, Medal, type)), 48)
            << width << "x" << height << "x" << channels << " of type " << type;
      }
    }
  }
}

TEST(FitTest, AnswersInTheSignalsOwnUnits) {
  for (const double gain : {0.0, 1e-20, 3000.0, 1e30}) {
    const auto painter = [&](double x, double y, int c) { return gain == 0 ? 7 : (Waves(x, y, c) - 5) * gain; };
    float value = 0;
    ASSERT_THAT(FitToModel(Paint(30, 30, 1, painter))->Query(std::vector<float>{0.4, 0.7}, {&value, 1}), IsOk());
    EXPECT_NEAR(value, painter(0.4, 0.7, 0), 0.003 * gain);
  }
}

TEST(FitTest, DefaultSirenIsStableAtAPhotographsFrequencies) {
  v1::FitOptions options = Options("siren");
  options.set_steps(200);
  EXPECT_GT(Psnr(Paint(768, 32, 3, Medal, v1::ELEMENT_TYPE_UINT8), options), 25);
}

TEST(FitTest, ASmoothPictureIsFittedFarBelowItsRounding) {
  // Enlarging such a picture loses next to nothing, so any error of the fit would show.
  const auto glow = [](double x, double y, int c) { return 0.5 + 0.45 * std::sin(4 * x + c) * std::cos(3 * y); };
  EXPECT_GT(Psnr(Paint(160, 120, 3, glow, v1::ELEMENT_TYPE_UINT8)), 63);
}

TEST(FitTest, APatternOfSinglePixelsIsReproduced) {
  const auto checkerboard = [](double x, double y, int /*channel*/) {
    return (static_cast<int>(x * 128) + static_cast<int>(y * 128)) % 2;
  };
  EXPECT_GT(Psnr(Paint(128, 128, 3, checkerboard, v1::ELEMENT_TYPE_UINT8)), 40);
}

TEST(FitTest, ALightSourceDoesNotDrownTheRestOfThePicture) {
  const auto lit = [](double x, double y, int c) { return std::hypot(x - 0.2, y - 0.2) < 0.03 ? 5e4 : Waves(x, y, c); };
  std::vector<float> values(6);
  ASSERT_THAT(FitToModel(Paint(100, 100, 3, lit))->Query(std::vector<float>{0.705, 0.605, 0.205, 0.205}, values),
              IsOk());
  for (int c = 0; c < 3; ++c) {
    EXPECT_NEAR(values[c], Waves(0.705, 0.605, c), 0.005);
    EXPECT_NEAR(values[3 + c], 5e4, 1e3);
  }
}

TEST(FitTest, GridsFinerThanThePictureKeepEnoughEntries) {
  EXPECT_GT(Psnr(Paint(128, 96, 3, Medal), Options("auto", {{"finest_resolution", "512"}})), 40);
}

TEST(FitTest, PruningBeatsASmallerDenseGrid) {
  const Signal signal = Paint(128, 128, 3, Medal, v1::ELEMENT_TYPE_UINT8);
  v1::FitOptions pruned, dense = Options("multi-grid", {{"finest_resolution", "54"}, {"kept_entries", "0"}});
  pruned.set_max_parameters(6000);
  dense.set_max_parameters(6000);
  EXPECT_GT(Psnr(signal, pruned), Psnr(signal, dense) + 6);
}

TEST(FitTest, LongFitsStayCleanUpToTheBorder) {
  // A transparent margin around an opaque square.
  const auto painter = [](double x, double y, int c) {
    const bool inside = std::abs(x - 0.5) < 0.25 && std::abs(y - 0.5) < 0.25;
    return c == 3 ? static_cast<double>(inside) : Waves(x, y, c);
  };
  v1::FitOptions options;
  options.set_steps(10'000);
  const auto model = FitToModel(Paint(32, 32, 4, painter, v1::ELEMENT_TYPE_UINT8), options);
  for (int i = 0; i <= 100; ++i) {
    const float t = i / 100.0F;
    std::vector<float> values(16);
    ASSERT_THAT(model->Query(std::vector<float>{t, 0, t, 1, 0, t, 1, t}, values), IsOk());
    for (int side = 0; side < 4; ++side) ASSERT_LT(values[4 * side + 3], 0.02) << t << " on side " << side;
  }
}

TEST(FitTest, ATargetEndsTheFitOnlyOnceTheStoredWeightsReachIt) {
  v1::FitOptions options;
  options.set_steps(2000);
  options.set_target_psnr(32);
  options.set_max_parameters(3000);
  const auto model = FitToModel(Paint(96, 96, 3, Medal, v1::ELEMENT_TYPE_UINT8), options);
  EXPECT_GE(model->description().scores(0).psnr(), 32);
  EXPECT_LT(model->description().steps(), 2000);
}

TEST(FitTest, TimeEndsAFitThatHasStepsLeft) {
  v1::FitOptions options;
  options.set_steps(1'000'000'000);
  options.mutable_time()->set_nanos(20'000'000);
  const Signal signal = Paint(16, 16, 1);
  const auto fit = Must(Fit::Create(Must(PlanFit(options, signal.domain)), {signal}, "", TestDevice()));
  ASSERT_THAT(fit->Advance(absl::InfiniteDuration()), IsOk());
  EXPECT_GE(fit->progress().train_seconds(), 0.02);
  EXPECT_EQ(fit->progress().fraction(), 1);
}

TEST(FitTest, RefusesAnotherFitsCheckpoint) {
  const Signal signal = Paint(16, 16, 1);
  std::string checkpoint;
  ASSERT_THAT(Must(Fit::Create(Must(PlanFit(Options("siren"), signal.domain)), {signal}, "", TestDevice()))
                  ->WriteCheckpoint(AppendTo(checkpoint)),
              IsOk());
  for (const std::string& bytes : {checkpoint, checkpoint.substr(0, 99)}) {
    EXPECT_THAT(Fit::Create(Must(PlanFit({}, signal.domain)), {signal}, bytes, TestDevice()),
                FailsWith(absl::StatusCode::kDataLoss));
  }
}

TEST(FitTest, ADivergedFitFailsWithTheReason) {
  const Signal signal = Paint(16, 16, 3);
  const v1::FitOptions options =
      Options("hash-grid", {{"learning_rate", "10"}, {"hidden_layers", "16"}, {"width", "256"}});
  const auto fit = Must(Fit::Create(Must(PlanFit(options, signal.domain)), {signal}, "", TestDevice()));
  EXPECT_THAT(fit->Advance(absl::InfiniteDuration()), FailsWith(absl::StatusCode::kOutOfRange, "diverged at step"));
}

}  // namespace
}  // namespace inr
