// The parts of `inr compare` that need no server.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "client/cli/compare/curves.h"
#include "client/cli/compare/design.h"
#include "client/cli/compare/page.h"
#include "client/cli/compare/tables.h"
#include "tests/support/status_testing.h"

namespace inr::cli {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// "siren" has the options width and first_omega; anything else has width and levels.
absl::StatusOr<Design> DesignOf(Arguments arguments) {
  if (arguments.architecture.empty()) arguments.architecture = "siren,grid";
  return MakeDesign(arguments, [](v1::FitOptions options) {
    options.mutable_network()->set_width(1);
    if (options.architecture() == "siren") {
      options.mutable_network()->mutable_siren()->set_first_omega(1);
    } else {
      options.mutable_encoding()->mutable_grid()->set_levels(1);
    }
    return options;
  });
}

std::vector<std::string> Labels(const Design& design) {
  std::vector<std::string> labels(design.variants.size());
  std::ranges::transform(design.variants, labels.begin(), &Variant::label);
  return labels;
}

TEST(DesignTest, AnOptionAppliesToTheArchitecturesThatHaveIt) {
  const Design design =
      Must(DesignOf({.settings = {"levels=3", "width=8"}, .seed = 5, .sweep = "first-omega=10,30", .seeds = 2}));
  EXPECT_THAT(Labels(design), ElementsAre("siren first_omega=10", "siren first_omega=30", "grid"));
  EXPECT_EQ(design.variants[1].options.settings().at("first_omega"), "30");
  EXPECT_FALSE(design.variants[1].options.settings().contains("levels"));
  EXPECT_EQ(design.variants[2].options.settings().size(), 2);
  EXPECT_THAT(design.seeds, ElementsAre(5, 6));
}

TEST(DesignTest, ChoosesAnEqualTimeOnlyWhereNothingElseEndsAFit) {
  const auto seconds = [](const Arguments& arguments) {
    return Must(DesignOf(arguments)).variants.back().options.time().seconds();
  };
  EXPECT_EQ(seconds({}), 10);
  EXPECT_EQ(seconds({.sweep = "batch=8,16"}), 10);
  EXPECT_EQ(seconds({.time = "3s"}), 3);
  EXPECT_EQ(seconds({.steps = 5}), 0);
  EXPECT_EQ(seconds({.target_psnr = 30}), 0);
  EXPECT_EQ(seconds({.preset = "paper"}), 0);
  EXPECT_EQ(seconds({.sweep = "steps=5,9"}), 0);
  EXPECT_EQ(Must(DesignOf({.sweep = "max-parameters=5,9"})).variants[3].options.max_parameters(), 9);
}

TEST(DesignTest, RefusesWhatCannotBeMeant) {
  const std::pair<Arguments, const char*> cases[] = {
      {{.architecture = "siren,siren"}, "twice"},
      {{.architecture = "siren,"}, "empty"},
      {{.architecture = "siren", .settings = {"levels=3"}}, "--set: none"},
      {{.sweep = "colour=red"}, "--sweep: none"},
      {{.sweep = "width"}, "OPTION=V1"},
      {{.sweep = "batch=few"}, "integer"},
      {{.settings = {"width=3"}, .sweep = "width=1,2"}, "single value"},
      {{.steps = 3, .sweep = "steps=1,2"}, "single value"},
      {{.seeds = 0}, "--seeds"},
      {{.extractor = "weights"}, "--extractor"},
  };
  for (const auto& [arguments, cause] : cases) {
    EXPECT_THAT(DesignOf(arguments), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

// SIREN scores 30, 32 and 37 dB, and the grid fails.
Results Example(const std::string& input_name) {
  Results results{.inputs = {{.name = input_name}}, .design = Must(DesignOf({.seeds = 3}))};
  for (const double psnr : {30, 32, 37}) {
    v1::Model model;
    model.add_scores()->set_split(v1::Score::TRAINING);
    model.mutable_scores(0)->set_psnr(psnr);
    model.set_parameter_count(1'234'567);
    model.add_curve()->set_step(1);
    results.trials.push_back({.variant = 0, .model = model, .train_seconds = 0.1});
    results.trials.push_back({.variant = 1, .error = "it <b>diverged</b>"});
  }
  return results;
}

TEST(TablesTest, GiveTheMeanAndTheSampleDeviation) {
  const Results results = Example("photo.png");
  EXPECT_THAT(Csv(SummarySheet(results)), HasSubstr("\nsiren,,3,0,33,3.605551275,"));
  EXPECT_THAT(Csv(SummarySheet(results)), HasSubstr(",1234567,0,0,0,0.1,0,,\ngrid,,0,3,,,"));
  EXPECT_THAT(SummaryText(results), ContainsRegex("siren +3 +33.00 ± 3.61 .* 1234567 +0 +0.10\ngrid +0 of 3 +- "));
  EXPECT_THAT(SummaryText(results), HasSubstr("Failed: photo.png, grid, seed 0: it <b>"));
  EXPECT_THAT(SummaryText(results), Not(HasSubstr("HELD-OUT")));
}

TEST(SheetTest, QuotesTextAndDefusesFormulas) {
  const Sheet sheet = {
      {{"a", "=1+1"}, {"b", " @x"}, {"c", "say \"a,b\""}, {"d", -1.5}, {"e", {}}, {"f", std::nan("")}}};
  EXPECT_EQ(Csv(sheet), "a,b,c,d,e,f\n'=1+1,' @x,\"say \"\"a,b\"\"\",-1.5,,\n");
}

TEST(CurvesTest, ACurveThatHasEndedKeepsItsLastValue) {
  const std::vector<Point> mean = MeanCurve({{{1, 10}, {2, 20}}, {{1, 0}, {5, 40}}});
  EXPECT_EQ(mean.back().x, 5);
  for (const Point& point : mean) EXPECT_NEAR(point.y, (std::min(10 * point.x, 20.0) + 10 * (point.x - 1)) / 2, 1e-9);
}

TEST(ChartTest, TurnsLogarithmicForLinesOfVeryDifferentLengths) {
  const Line brief{.points = {{1, 20}, {10, 30}}};
  const Line lengthy{.points = {{1, 20}, {1000, 30}}};
  EXPECT_THAT(Chart({brief, brief}, "Steps"), Not(HasSubstr("logarithmic")));
  EXPECT_THAT(Chart({brief, lengthy}, "Steps"), HasSubstr("logarithmic"));
}

TEST(PageTest, EscapesWhatUsersWroteAndDrawsACurveOfOnePoint) {
  const std::string page = Page(Example("<script>\"&.png"));
  EXPECT_THAT(page, HasSubstr("&lt;script&gt;&quot;&amp;.png"));
  EXPECT_THAT(page, Not(ContainsRegex("<script|<b>diverged|nan|[ ,-]inf")));
  EXPECT_THAT(page, HasSubstr("<polyline"));
}

}  // namespace
}  // namespace inr::cli
