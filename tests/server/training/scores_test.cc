// What a fit records, and what it may start from.
#include <string>
#include <vector>

#include "gmock/gmock.h"

#include "server/evaluation/evaluate.h"
#include "server/evaluation/hold_out.h"
#include "server/serving/model_file.h"
#include "server/training/learning_curve.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

v1::FitOptions Plan(const Signal& signal, int64_t steps, double hold_out = 0,
                    const std::map<std::string, std::string>& settings = {}) {
  v1::FitOptions options = Options("auto", settings);
  options.set_steps(steps);
  options.set_hold_out(hold_out);
  options.set_batch_size(2048);
  return Must(PlanFit(options, signal.domain));
}

struct Fitted {
  v1::Model description;
  std::string file;
};

Fitted RunFit(const v1::FitOptions& options, const FitInputs& inputs, std::string_view checkpoint = "") {
  const auto fit = Must(Fit::Create(options, inputs, checkpoint, TestDevice()));
  ABSL_CHECK_OK(fit->Advance(absl::InfiniteDuration()));
  Fitted fitted;
  fitted.description = Must(fit->Finish(AppendTo(fitted.file)));
  return fitted;
}

TEST(ScoresTest, HeldOutPixelsLeaveNoTraceInTheWeights) {
  const Signal signal = Paint(40, 30, 3);
  const HoldOut hold_out(1200, 0.3, 0);
  const Signal spoiled = Paint(40, 30, 3, [&](double x, double y, int c) {
    return hold_out.contains(static_cast<int>(y * 30) * 40 + static_cast<int>(x * 40)) ? 1e4 * x : Waves(x, y, c);
  });
  for (const char* sampling : {"centres", "continuous"}) {
    SCOPED_TRACE(sampling);
    const v1::FitOptions options = Plan(signal, 150, 0.3, {{"sampling", sampling}});
    const Fitted clean = RunFit(options, {signal});
    const Fitted other = RunFit(options, {spoiled});
    const NamedTensors weights = Must(ReadModelFile(other.file)).packed;
    for (const auto& [name, tensor] : Must(ReadModelFile(clean.file)).packed) {
      EXPECT_TRUE(tensor.equal(weights.at(name))) << name;
    }
    EXPECT_EQ(clean.description.domain().SerializeAsString(), other.description.domain().SerializeAsString());
    EXPECT_EQ(clean.description.scores(0).psnr(), other.description.scores(0).psnr());
    EXPECT_GT(clean.description.scores(1).psnr(), 25);
    EXPECT_LT(other.description.scores(1).psnr(), 0);
  }
}

TEST(ScoresTest, RecordsEachSplitInOrder) {
  const Signal signal = Paint(40, 30, 3);
  const Signal reference = Paint(80, 60, 3);
  v1::FitOptions options = Plan(signal, 300, 0.1);
  options.set_score_gradients(true);
  const Fitted fitted = RunFit(options, {signal, reference});
  const auto& scores = fitted.description.scores();
  ASSERT_EQ(scores.size(), 3);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(scores[i].split(), v1::Score::TRAINING + i);
    EXPECT_GT(scores[i].psnr(), 28);
    EXPECT_GT(scores[i].ssim(), 0.98);
    EXPECT_GT(scores[i].gradient_psnr(), 10);
  }
  EXPECT_GT(scores[0].psnr(), scores[1].psnr());
  // The probe is every held-out pixel here, but its weights are not yet quantised.
  EXPECT_NEAR(fitted.description.curve().rbegin()->held_out_psnr(), scores[1].psnr(), 0.3);

  const Evaluation evaluation = Must(Evaluate(*Must(Model::Load(fitted.file, TestDevice())), reference, {true},
                                              TestDevice(), [] { return absl::OkStatus(); }));
  EXPECT_EQ(evaluation.score.SerializeAsString(), scores[2].SerializeAsString());
}

TEST(ScoresTest, TheCurveSurvivesACheckpointAndItsTimesStayOutOfTheFile) {
  const Signal signal = Paint(40, 30, 1);
  const v1::FitOptions options = Plan(signal, 101, 0.2);
  const auto fit = Must(Fit::Create(options, {signal}, "", TestDevice()));
  while (fit->progress().step() < 71) ASSERT_THAT(fit->Advance(absl::ZeroDuration()), IsOk());
  std::string checkpoint;
  ASSERT_THAT(fit->WriteCheckpoint(AppendTo(checkpoint)), IsOk());
  const Fitted resumed = RunFit(options, {signal}, checkpoint);
  EXPECT_TRUE(resumed.file == RunFit(options, {signal}).file);

  const auto& curve = resumed.description.curve();
  ASSERT_EQ(curve.size(), 64 + 18 + 1);
  EXPECT_EQ(curve[0].step(), 1);
  EXPECT_EQ(curve[82].step(), 101);
  EXPECT_GT(curve[82].psnr(), curve[0].psnr() + 20);
  for (int i = 1; i < curve.size(); ++i) {
    EXPECT_GT(curve[i].train_seconds(), curve[i - 1].train_seconds());
    EXPECT_EQ(curve[i].has_held_out_psnr(), curve[i].step() % 8 == 0 || i == 82);
  }
}

TEST(ScoresTest, ADeviceThatTakesManyStepsAtOnceKeepsTheSameCurve) {
  struct QueueingDevice : Device {
    using Device::Device;
    bool is_gpu() const override { return true; }
  } const device(TestDevice().pool());
  const Signal signal = Paint(40, 30, 3);
  v1::FitOptions options = Plan(signal, 300, 0.2, {{"sampling", "continuous"}});
  options.set_score_gradients(true);
  const v1::Model expected = RunFit(options, {signal}).description;
  const v1::Model model = Must(Model::Load(FitToFile(signal, options, device), device))->description();
  ASSERT_EQ(model.curve_size(), expected.curve_size());
  for (int i = 0; i < model.curve_size(); ++i) {
    EXPECT_EQ(model.curve(i).step(), expected.curve(i).step());
    EXPECT_NEAR(model.curve(i).held_out_psnr(), expected.curve(i).held_out_psnr(), 0.02);
  }
  EXPECT_NEAR(model.scores(1).gradient_psnr(), expected.scores(1).gradient_psnr(), 0.02);
}

TEST(ScoresTest, TheCurveStaysShortHoweverLongTheFit) {
  LearningCurve curve;
  v1::Progress progress;
  v1::Model model;
  for (int64_t step = 1; step <= 1'000'000'000; step += LearningCurve::MarksAt(step).StepsToNext(step)) {
    progress.set_step(step);
    curve.Add(progress, std::nullopt);
    curve.Describe(/*with_times=*/false, model);
    ASSERT_LE(model.curve_size(), LearningCurve::kMaxPoints + 1);
    ASSERT_GE(model.curve_size(), std::min<int64_t>(step / 2, 100));
  }
}

TEST(ScoresTest, AContinuedFitStartsFromTheModelsAnswers) {
  const Signal signal = Paint(40, 30, 1);
  const Fitted start = RunFit(Plan(signal, 300), {signal});
  // The same picture with one bright pixel, and so with twice the range.
  const Signal brighter = Paint(40, 30, 1, [](double x, double y, int c) { return x + y < 0.04 ? 2 : Waves(x, y, c); });
  const Fitted continued =
      RunFit(Plan(signal, 1, 0, {{"learning_rate", "0"}, {"grid_learning_rate", "0"}}), {brighter, signal, start.file});
  EXPECT_NEAR(continued.description.scores(1).psnr(), start.description.scores(0).psnr(), 0.5);
  EXPECT_EQ(continued.description.scores(0).peak(), brighter.domain.max_value() - brighter.domain.min_value());
}

TEST(ScoresTest, AContinuedFitOfOtherUnitsAnswersInThose) {
  const Signal signal = Paint(40, 30, 1);
  const Signal scaled = Paint(40, 30, 1, [](double x, double y, int c) { return 3000 * Waves(x, y, c) - 9000; });
  const Fitted start = RunFit(Plan(signal, 300), {signal});
  const Fitted continued = RunFit(Plan(signal, 300), {scaled, std::nullopt, start.file});
  EXPECT_GT(continued.description.curve(0).psnr(), 45);
  EXPECT_GT(continued.description.scores(0).psnr(), 45);
}

TEST(ScoresTest, RefusesInputsThatDoNotSuit) {
  const Signal signal = Paint(8, 8, 3);
  const auto create = [&](const FitInputs& inputs, double hold_out = 0) {
    return Fit::Create(Plan(inputs.signal, 1, hold_out), inputs, "", TestDevice());
  };
  EXPECT_THAT(create({Paint(1, 1, 1)}, 0.5), FailsWith(kInvalid, "leaves none"));
  EXPECT_THAT(create({signal, Paint(8, 8, 1)}), FailsWith(kInvalid, "the reference has 1 channels"));
  EXPECT_THAT(create({.signal = signal, .pretrained = "no weights"}), FailsWith(kInvalid, "pretrained weights"));
  EXPECT_THAT(create({.signal = signal, .start_model = "no model"}), FailsWith(kInvalid, "the model to start from"));
  const std::string grey = FitToFile(Paint(8, 8, 1), Plan(Paint(8, 8, 1), 1));
  EXPECT_THAT(create({.signal = signal, .start_model = grey}), FailsWith(kInvalid, "its shape is"));
}

}  // namespace
}  // namespace inr
