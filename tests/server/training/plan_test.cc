#include "server/training/plan.h"

#include <cmath>
#include <functional>

#include "gmock/gmock.h"

#include "server/base/limits.h"
#include "server/networks/option_fields.h"
#include "server/recipes/recipe.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

v1::Domain Picture(int64_t width, int64_t height, int channels = 3) {
  v1::Domain domain = Paint(1, 1, channels, Waves, v1::ELEMENT_TYPE_UINT8).domain;
  domain.set_detail(0.02);
  domain.set_size(0, width);
  domain.set_size(1, height);
  return domain;
}

TEST(PlanTest, EveryDefaultIsCompleteAndStableForEveryShape) {
  const std::pair<int64_t, int64_t> sizes[] = {{1, 1}, {1, 500}, {65536, 1}, {768, 512}, {6000, 4000}, {16384, 8192}};
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    for (const auto& [width, height] : sizes) {
      for (int channels = 1; channels <= limits::kChannels; ++channels) {
        SCOPED_TRACE(testing::Message() << architecture.name() << " " << width << "x" << height << "x" << channels);
        const auto planned = PlanFit(Options(architecture.name()), Picture(width, height, channels));
        ASSERT_THAT(planned, IsOk());
        EXPECT_THAT(CheckOptionsComplete(*planned), IsOk());
        EXPECT_GT(planned->steps(), 0);
        EXPECT_EQ(Must(PlanFit(*planned, Picture(width, height, channels))).SerializeAsString(),
                  planned->SerializeAsString());
      }
    }
  }
}

TEST(PlanTest, EveryArchitectureFillsAParameterBudget) {
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    for (const int64_t budget : {1000, 5000, 40'000, 190'000}) {
      SCOPED_TRACE(testing::Message() << architecture.name() << " " << budget);
      v1::FitOptions options = Options(architecture.name());
      options.set_max_parameters(budget);
      const auto planned = PlanFit(options, Picture(800, 700));
      ASSERT_THAT(planned, IsOk());
      EXPECT_LE(CountParameters(Picture(800, 700), *planned).stored, budget);
      EXPECT_GE(CountParameters(Picture(800, 700), *planned).stored, budget * 0.85);
    }
  }
}

TEST(PlanTest, ListedOptionsAreDistinctAndAcceptTheirDefaults) {
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    v1::FitOptions options = Options(architecture.name());
    for (const v1::Option& option : architecture.options()) {
      EXPECT_TRUE(options.mutable_settings()->emplace(option.name(), option.default_value()).second) << option.name();
    }
    EXPECT_EQ(Must(PlanFit(options, Picture(768, 512))).SerializeAsString(),
              Must(PlanFit(Options(architecture.name()), Picture(768, 512))).SerializeAsString());
  }
}

TEST(PlanTest, SettingsReachTheTypedOptions) {
  const v1::FitOptions planned = Must(
      PlanFit(Options("hash-grid", {{"table-size", "2e3"}, {"interpolation", "B-Spline"}, {"learning_rate", "0.25"}}),
              Picture(99, 99)));
  EXPECT_EQ(planned.encoding().grid().table_size(), 2000);
  EXPECT_EQ(planned.encoding().grid().interpolation(), v1::GridOptions::B_SPLINE);
  EXPECT_EQ(planned.training().learning_rate(), 0.25);
  EXPECT_TRUE(planned.settings().empty());
}

TEST(PlanTest, NamesWhatIsWrong) {
  using Change = std::function<void(v1::FitOptions&)>;
  const auto set = [](const char* name, const char* text) -> Change {
    return [=](v1::FitOptions& o) { (*o.mutable_settings())[name] = text; };
  };
  const std::pair<Change, const char*> cases[] = {
      {[](auto& o) { o.set_architecture("nope"); }, "architecture is \"nope\", but must be one of auto, multi-grid"},
      {[](auto& o) { o.set_task("nope"); }, "task is \"nope\", but must be one of image"},
      {[](auto& o) { o.set_steps(0); }, "steps is 0"},
      {[](auto& o) { o.mutable_time()->set_seconds(-1); }, "time is -1"},
      {[](auto& o) { o.set_target_psnr(NAN); }, "target_psnr is nan"},
      {[](auto& o) { o.set_batch_size(int64_t{1} << 40); }, "batch_size is"},
      {[](auto& o) { o.set_max_parameters(5); }, "max_parameters is 5, which is too few for multi-grid"},
      {[](auto& o) { o.mutable_network()->mutable_siren(); }, "network holds options"},
      {[](auto& o) { o.set_preset("slow"); }, "preset is \"slow\", but must be fast or paper"},
      {[](auto& o) { o.set_encoding_name("nope"); }, "encoding is \"nope\", but must be one of none, positional"},
      {[](auto& o) { o.set_hold_out(1); }, "hold_out is 1"},
      {[](auto& o) { o = Options("smn", {{"hidden_layers", "2"}}); }, "this network needs at least 3"},
      {[](auto& o) { o = Options("smn", {{"self_mask", "2"}}); }, "must be true or false"},
      {[](auto& o) { o.mutable_encoding()->mutable_grid()->set_levels(0); }, "option levels is 0"},
      {[](auto& o) { o.mutable_training()->set_learning_rate(NAN); }, "option learning_rate is nan"},
      {[](auto& o) {
         o = Options("siren");
         o.set_batch_size(1 << 24);
       },
       "allows at most 1381886"},
      {set("omega", "3"), "multi-grid has no option \"omega\"; it has levels,"},
      {set("width", "1.5"), "option width is \"1.5\", but must be an integer from 1 to 1024"},
      {set("growth", "wide"), "option growth is \"wide\""},
      {set("interpolation", "nearest"), "must be one of linear, b-spline, o-moms"},
      {set("finest_resolution", "262144"), "and the limit is"},
  };
  for (const auto& [change, message] : cases) {
    v1::FitOptions options;
    change(options);
    EXPECT_THAT(PlanFit(options, Picture(64, 64)), FailsWith(kInvalid, message));
  }
}

}  // namespace
}  // namespace inr
