#include "server/evaluation/evaluate.h"

#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "gmock/gmock.h"

#include "server/evaluation/scorer.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

using testing::ElementsAre;
constexpr auto kBytes = v1::ELEMENT_TYPE_UINT8;

// Answers with a formula.
class PaintedModel final : public Model {
 public:
  PaintedModel(const v1::Domain& domain, Painter painter, const std::vector<double>& bands = {})
      : painter_(std::move(painter)) {
    *description_.mutable_domain() = domain;
    for (const double band : bands) description_.add_levels()->mutable_band()->Resize(2, band);
  }

  const v1::Model& description() const override { return description_; }
  int64_t memory_bytes() const override { return 0; }
  int64_t rendered_rows() const { return rendered_rows_; }

  absl::Status Render(const RenderPlan& plan, int64_t first_row, std::span<float> values) const override {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = first_row + i / plan.row_values();
      const int64_t column = i / plan.channels % plan.x.size;
      values[i] = painter_((column + 0.5) / plan.x.size, (row + 0.5) / plan.y.size, i % plan.channels);
    }
    rendered_rows_ += std::ssize(values) / plan.row_values();
    return absl::OkStatus();
  }

 private:
  absl::Status Answer(std::span<const float> points, std::span<float> values, const Question& question) const override {
    constexpr double kStep = 1e-6;
    float* value = values.data();
    for (size_t i = 0; i < points.size(); i += 2) {
      for (int c = 0; c < description_.domain().channels(); ++c) {
        const auto at = [&](double dx, double dy) { return painter_(points[i] + dx, points[i + 1] + dy, c); };
        if (question.derivative == v1::QueryRequest::GRADIENT) {
          *value++ = (at(kStep, 0) - at(-kStep, 0)) / (2 * kStep);
          *value++ = (at(0, kStep) - at(0, -kStep)) / (2 * kStep);
        } else {
          *value++ = at(0, 0);
        }
      }
    }
    return absl::OkStatus();
  }

  v1::Model description_;
  Painter painter_;
  mutable int64_t rendered_rows_ = 0;
};

double Rippled(double x, double y, int c) { return 0.9 * Waves(x, y, c) + 0.05 * x * std::sin(90 * x + 70 * y + c); }

absl::StatusOr<Evaluation> Compare(const Model& model, const Signal& reference, const EvaluationOptions& options = {}) {
  return Evaluate(model, reference, options, TestDevice(), [] { return absl::OkStatus(); });
}

// The answers are scikit-image's. It refuses the 7x3 picture, which it was given with five mirrored pixels around it.
TEST(EvaluateTest, PsnrAndSsimMatchScikitImage) {
  constexpr struct {
    int width, height, channels;
    double ssim;
    std::optional<double> psnr;
  } kCases[] = {{150, 70, 3, 0.90643853, 24.7015384},
                {11, 11, 1, 0.99074687, 25.4039117},
                {7, 3, 1, 0.97993881},
                {2200, 1300, 3, 0.98417246, 24.7025908}};  // In two bands.
  for (const auto& c : kCases) {
    SCOPED_TRACE(c.width);
    const Signal truth = Paint(c.width, c.height, c.channels, Waves, kBytes);
    const PaintedModel model(truth.domain, Rippled);
    const v1::Score score = Must(Compare(model, truth)).score;
    EXPECT_EQ(score.split(), v1::Score::REFERENCE);
    EXPECT_NEAR(score.ssim(), c.ssim, 2e-6);
    EXPECT_NEAR(score.psnr(), c.psnr.value_or(score.psnr()), 1e-5);
    EXPECT_FALSE(score.has_gradient_psnr());
    EXPECT_EQ(model.rendered_rows(), c.height);
  }
}

TEST(EvaluateTest, SsimSurvivesALargeOffset) {
  const Signal truth = Paint(150, 70, 3, [](double x, double y, int c) { return 3 * Waves(x, y, c) + 1000; });
  const PaintedModel model(truth.domain, [](double x, double y, int c) { return 3 * Rippled(x, y, c) + 1000; });
  EXPECT_NEAR(Must(Compare(model, truth)).score.ssim(), 0.9074855, 2e-5);
}

// From NumPy and SciPy's Sobel filter.
TEST(EvaluateTest, GradientPsnrMatchesTheDirectFormula) {
  const Signal truth = Paint(150, 70, 3, Waves, kBytes);
  const v1::Score score = Must(Compare(PaintedModel(truth.domain, Rippled), truth, {.score_gradients = true})).score;
  EXPECT_NEAR(score.gradient_psnr(), 12.47513, 0.002);
}

TEST(EvaluateTest, EachSplitIsOverItsOwnPixelsAndOneRenderServesAll) {
  const Signal truth = Paint(40, 30, 1, Waves);
  const HoldOut hold_out(1200, 0.25, 0);
  const PaintedModel model(truth.domain, [&](double x, double y, int c) {
    return Waves(x, y, c) + (hold_out.contains(static_cast<int>(y * 30) * 40 + static_cast<int>(x * 40)) ? 0.1 : 0.001);
  });
  Scorer scorer(model, truth, {&TestDevice().pool(), Device::Priority::kQuery}, {.hold_out = &hold_out});
  const double alone = Must(scorer.PsnrAlone()).value_or(0);
  const std::vector<v1::Score> scores = Must(scorer.Scores(/*with_gradient_psnr=*/true));
  EXPECT_EQ(model.rendered_rows(), 30);
  ASSERT_EQ(scores.size(), 2);
  EXPECT_EQ(scores[0].psnr(), alone);
  EXPECT_NEAR(scores[0].psnr(), 20 * std::log10(scores[0].peak() / 0.001), 1e-3);
  EXPECT_NEAR(scores[1].psnr(), 20 * std::log10(scores[1].peak() / 0.1), 1e-3);
  EXPECT_EQ(scores[1].split(), v1::Score::HELD_OUT);
  EXPECT_NE(scores[0].gradient_psnr(), scores[1].gradient_psnr());

  const Signal flat = Paint(1, 1, 1);
  const v1::Score perfect = Must(Compare(PaintedModel(flat.domain, Waves), flat, {true, std::nullopt, true})).score;
  EXPECT_EQ(perfect.psnr(), 200);
  EXPECT_EQ(perfect.ssim(), 1);
  EXPECT_EQ(perfect.gradient_psnr(), 200);
}

TEST(EvaluateTest, MeasuresTheEnergyOutsideTheBand) {
  // A fifth of the energy is at 40 cycles, and the rest at 10.
  const auto painter = [](double x, double y, int /*channel*/) {
    return 0.5 + 0.2 * std::sin(20 * std::numbers::pi * x + 1) + 0.1 * std::sin(80 * std::numbers::pi * y);
  };
  const auto outside = [&](int side, const std::vector<double>& bands, std::optional<int> level, int reference_side) {
    const PaintedModel model(Paint(side, side, 1).domain, painter, bands);
    return Must(Compare(model, Paint(reference_side, reference_side, 1), {.level = level, .with_figures = true}))
        .figures.value_or(Figures())
        .energy_outside_band;
  };
  EXPECT_NEAR(outside(64, {}, {}, 64), 0.2, 1e-6);
  EXPECT_NEAR(outside(64, {}, {}, 16), 0.2, 1e-6);
  EXPECT_NEAR(outside(96, {}, {}, 96), 0, 1e-9);
  EXPECT_NEAR(outside(96, {10, 40}, {}, 96), 0, 1e-9);
  EXPECT_NEAR(outside(96, {10, 40}, 0, 96), 0.2, 1e-6);
  // Cropped, and so no longer periodic.
  EXPECT_NEAR(outside(700, {10, 40}, {}, 700), 0, 1e-4);
}

TEST(EvaluateTest, FiguresAreSmallAndShowWhereTheErrorIs) {
  const Signal truth = Paint(1030, 21, 3, [](double, double, int c) { return 0.2 * c; }, kBytes);
  const PaintedModel model(truth.domain, [](double x, double, int c) { return 0.2 * c + (x < 0.5 ? 0 : 0.4); });
  const Figures figures = Must(Compare(model, truth, {.with_figures = true})).figures.value_or(Figures());
  EXPECT_THAT(figures.reference.shape(), ElementsAre(7, 344, 3));
  EXPECT_THAT(figures.reference.values<uint8_t>().last(3), ElementsAre(0, 51, 102));
  EXPECT_THAT(figures.reconstruction.values<uint8_t>().last(3), ElementsAre(102, 153, 204));
  EXPECT_THAT(figures.error_map.values<uint8_t>().first(3), ElementsAre(0, 0, 4));
  EXPECT_THAT(figures.error_map.values<uint8_t>().last(3), ElementsAre(252, 255, 164));
  EXPECT_THAT(figures.spectrum.shape(), ElementsAre(21, 512, 3));
  EXPECT_EQ(figures.reference_spectrum.shape(), figures.spectrum.shape());
}

TEST(EvaluateTest, RefusesWhatDoesNotSuitAndStopsWhenAsked) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  const Signal truth = Paint(8, 8, 3);
  const PaintedModel model(truth.domain, Waves);
  EXPECT_THAT(Compare(model, Paint(8, 8, 1)), FailsWith(kInvalid, "has 1 channels, but the model has 3"));
  EXPECT_THAT(Compare(model, truth, {.level = 0}), FailsWith(kInvalid, "only bacon and banf"));
  EXPECT_THAT(Compare(PaintedModel(truth.domain, Waves, {1, 2, 4}), truth, {.level = 3}), FailsWith(kInvalid, "to 2"));
  EXPECT_THAT(Evaluate(model, truth, {}, TestDevice(), [] { return absl::CancelledError(); }),
              FailsWith(absl::StatusCode::kCancelled));
}

}  // namespace
}  // namespace inr
