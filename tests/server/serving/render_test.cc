#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "gmock/gmock.h"

#include "server/serving/render_plan.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

using ::testing::Each;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

v1::View Sized(int64_t width, int64_t height, const std::vector<std::pair<double, double>>& region = {}) {
  v1::View view;
  view.add_size(width);
  view.add_size(height);
  for (const auto& [start, end] : region) {
    v1::Range& range = *view.add_region();
    range.set_start(start);
    range.set_end(end);
  }
  return view;
}

std::vector<float> Render(const Model& model, const v1::View& view, int64_t band_rows = 1000) {
  const RenderPlan plan = Must(PlanRender(view, model.description().domain()));
  std::vector<float> values(plan.y.size * plan.row_values());
  for (int64_t row = 0; row < plan.y.size; row += band_rows) {
    const int64_t count = std::min(band_rows, plan.y.size - row) * plan.row_values();
    ABSL_CHECK_OK(model.Render(plan, row, std::span(values).subspan(row * plan.row_values(), count)));
  }
  return values;
}

const Model& WavesModel() {
  static const std::shared_ptr<const Model> model = FitToModel(Paint(60, 40, 3));
  return *model;
}

TEST(RenderTest, EnlargedRegionMatchesTheContinuousPicture) {
  // A shift of a twentieth of a pixel would be an error of 0.004.
  const Signal truth =
      Paint(150, 77, 3, [](double x, double y, int c) { return Waves((5.5 + 40 * x) / 60, (4 + 30.25 * y) / 40, c); });
  EXPECT_THAT(Render(WavesModel(), Sized(150, 77, {{5.5, 45.5}, {4, 34.25}})),
              Pointwise(FloatNear(0.002), truth.values().values<float>()));
}

TEST(RenderTest, ReducedPictureKeepsItsPlaceAndValues) {
  const Signal truth =
      Paint(20, 10, 3, [](double x, double y, int c) { return Waves((10 + 40 * x) / 60, (10 + 20 * y) / 40, c); });
  EXPECT_THAT(Render(WavesModel(), Sized(20, 10, {{10, 50}, {10, 30}})),
              Pointwise(FloatNear(0.006), truth.values().values<float>()));
}

TEST(RenderTest, BandsDoNotChangeTheResult) {
  for (const v1::View& view : {Sized(131, 90), Sized(17, 13), Sized(200, 9), Sized(7, 50), Sized(1, 1)}) {
    for (const int64_t band_rows : {1, 4}) EXPECT_EQ(Render(WavesModel(), view, band_rows), Render(WavesModel(), view));
  }
}

TEST(RenderTest, StripesTooFineForTheOutputBecomeGrey) {
  // Sampling these at every fourth pixel would give stripes of nearly full contrast, and averaging four a quarter.
  const auto stripes = [](double x, double y, int /*channel*/) {
    return 0.5 + 0.25 * std::sin(2 * std::numbers::pi * x * 96 / 3) +
           0.25 * std::sin(2 * std::numbers::pi * y * 96 / 4.6);
  };
  const auto model = FitToModel(Paint(96, 96, 1, stripes));
  ASSERT_GT(model->description().scores(0).psnr(), 50);
  EXPECT_THAT(Render(*model, Sized(16, 16, {{16, 80}, {16, 80}})), Each(FloatNear(0.5, 0.005)));
}

TEST(RenderTest, TransparentColourDoesNotBleedWhenReducing) {
  // Opaque white columns between invisible black ones.
  const auto model =
      FitToModel(Paint(32, 8, 2, [](double x, double /*y*/, int /*c*/) { return static_cast<int>(x * 32) % 2; }));
  EXPECT_THAT(Render(*model, Sized(1, 1, {{12, 16}, {2, 6}})),
              testing::ElementsAre(FloatNear(1, 0.01), FloatNear(0.5, 0.01)));
}

TEST(RenderTest, ACutOutEnlargesWithoutAHalo) {
  // A white disc on invisible black.
  const auto disc = [](double x, double y, int /*channel*/) { return std::hypot(x - 0.5, y - 0.5) < 0.3 ? 1 : 0; };
  const std::vector<float> values =
      Render(*FitToModel(Paint(24, 24, 2, disc, v1::ELEMENT_TYPE_UINT8)), Sized(192, 192));
  for (size_t i = 0; i < values.size(); i += 2)
    ASSERT_GT(values[i] * values[i + 1] + 1 - values[i + 1], 0.98) << "on white, at " << i / 2;
}

TEST(RenderTest, AnOpaquePictureStaysOpaque) {
  const auto opaque = [](double x, double y, int c) { return c == 3 ? 1 : Waves(9 * x, 9 * y, c); };
  const std::vector<float> values =
      Render(*FitToModel(Paint(120, 90, 4, opaque, v1::ELEMENT_TYPE_UINT8)), Sized(240, 180));
  for (size_t i = 3; i < values.size(); i += 4) ASSERT_NEAR(values[i], 1, 1e-5);
}

TEST(RenderTest, IntegerPicturesStayWithinFullScale) {
  const auto edge = [](double x, double /*y*/, int /*channel*/) { return x < 0.5 ? 0 : 1; };
  const auto model = FitToModel(Paint(16, 4, 1, edge, v1::ELEMENT_TYPE_UINT8));
  for (const v1::View& view : {Sized(160, 4), Sized(7, 2)}) {
    const std::vector<float> values = Render(*model, view);
    EXPECT_EQ(std::ranges::min(values), 0);
    EXPECT_EQ(std::ranges::max(values), 1);
  }
}

TEST(QueryTest, PointsOutsideMoveToTheEdge) {
  for (const char* architecture : {"multi-grid", "siren"}) {
    v1::FitOptions options = Options(architecture);
    options.set_steps(3);
    std::vector<float> outside(6), edge(6);
    const auto model = FitToModel(Paint(12, 8, 3), options);
    ASSERT_THAT(model->Query(std::vector<float>{-3, 0.25, 0.5, 1e30}, outside), IsOk());
    ASSERT_THAT(model->Query(std::vector<float>{0, 0.25, 0.5, 1}, edge), IsOk());
    EXPECT_EQ(outside, edge);
  }
}

TEST(QueryTest, NamesThePointThatIsNotFinite) {
  std::vector<float> points(2 * 9000, 0.5), values(3 * 9000);
  points[2 * 8765 + 1] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(WavesModel().Query(points, values), FailsWith(kInvalid, "point 8765"));
}

TEST(RenderPlanTest, ScalesTheRegion) {
  v1::View view = Sized(0, 0, {{10, 20.5}, {0, 40}});
  view.clear_size();
  view.set_scale(4);
  EXPECT_THAT(Must(PlanRender(view, WavesModel().description().domain())).shape(), testing::ElementsAre(160, 42, 3));
}

TEST(RenderPlanTest, NamesWhatIsWrong) {
  const auto plan = [](const v1::View& view) { return PlanRender(view, WavesModel().description().domain()); };
  EXPECT_THAT(plan(Sized(0, 5)), FailsWith(kInvalid, "size gives 0 samples along x"));
  EXPECT_THAT(plan(Sized(200'000, 200'000)), FailsWith(kInvalid, "the limit for a render"));
  EXPECT_THAT(plan(Sized(5, 5, {{0, 60}, {30, 41}})), FailsWith(kInvalid, "region is 30:41 along y"));
  EXPECT_THAT(plan(Sized(5, 5, {{NAN, 60}, {0, 40}})), FailsWith(kInvalid, "along x"));
  EXPECT_THAT(plan(Sized(5, 5, {{0, 60}})), FailsWith(kInvalid, "region has 1 ranges"));
  v1::View view;
  for (const double scale : {0.0, -1.0, 1e300, double{NAN}}) {
    view.set_scale(scale);
    EXPECT_THAT(plan(view), FailsWith(kInvalid, "scale"));
  }
}

}  // namespace
}  // namespace inr
