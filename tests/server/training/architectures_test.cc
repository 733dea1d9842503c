// What each architecture promises beyond fitting, which fit_test.cc checks for all alike.
#include "server/recipes/architectures.h"

#include <cmath>
#include <map>
#include <numbers>
#include <ranges>
#include <set>
#include <string>

#include "ATen/ops/arange.h"
#include "ATen/ops/cartesian_prod.h"
#include "ATen/ops/fft_fft2.h"
#include "gmock/gmock.h"

#include "server/kernels/cpu/tile.h"
#include "server/networks/field.h"
#include "server/serving/model_file.h"
#include "tests/support/painted_signal.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using Settings = std::map<std::string, std::string>;
using ::testing::ElementsAre;

v1::Domain DomainOf(const std::vector<int64_t>& size, int channels) {
  v1::Domain domain;
  domain.mutable_size()->Add(size.begin(), size.end());
  domain.set_channels(channels);
  domain.set_detail(0.02);
  return domain;
}

v1::FitOptions Paper(const std::string& architecture, const Settings& settings = {}) {
  v1::FitOptions options = Options(architecture, settings);
  options.set_preset("paper");
  return options;
}

v1::FitOptions WithSteps(v1::FitOptions options, int64_t steps) {
  options.set_steps(steps);
  return options;
}

// A field with its first weights.
struct Built {
  Built(const v1::FitOptions& requested, const v1::Domain& domain)
      : field(MakeField(Must(PlanFit(requested, domain)),
                        {{domain.size().begin(), domain.size().end()}, domain.channels()}, parameters)) {
    parameters.Initialize(0);
  }

  const at::Tensor& operator[](const std::string& name) const {
    return std::ranges::find(parameters, name, &Parameter::name)->value;
  }

  Parameters parameters;
  std::unique_ptr<Field> field;
};

auto PictureKinds() {
  return ArchitectureKinds() |
         std::views::filter([](const ArchitectureKind& kind) { return kind.complete != nullptr; });
}
auto PictureEncodings() {
  return EncodingKinds() | std::views::filter([](const EncodingKind& kind) { return kind.on_points.empty(); });
}

TEST(PaperPresetTest, HasThePublishedParameterCounts) {
  const v1::Domain picture = DomainOf({510, 339}, 3);
  const struct {
    v1::FitOptions options;
    v1::Domain domain;
    int64_t trained;
    int64_t stored;
  } cases[] = {
      {Paper("relu"), picture, 198'915, 198'915},
      {Paper("relu-pe"), picture, 204'035, 204'035},
      {Paper("relu-pe", {{"octaves", "10"}}), picture, 209'155, 209'155},
      {Paper("fourier"), picture, 263'683, 263'683 + 512},
      {Paper("fourier", {{"hidden_layers", "4"}}), picture, 329'475, 329'475 + 512},
      {Paper("fourier", {{"hidden_layers", "1"}, {"frequencies", "128"}}), picture, 66'563, 66'563 + 256},
      {Paper("siren"), picture, 198'915, 198'915},
      {Paper("siren", {{"width", "300"}}), picture, 272'703, 272'703},
      {Paper("finer"), picture, 198'915, 198'915},
      {Paper("gauss"), picture, 198'915, 198'915},
      {Paper("wire"), picture, 182'538, 182'538},
      {Paper("mfn"), picture, 204'291, 204'291},
      {Paper("mfn", {{"filter", "fourier"}}), picture, 201'219, 201'219},
      {Paper("bacon"), picture, 269'321 - 2560, 269'321},
      {Paper("banf"), DomainOf({256, 256}, 3), 244'227, 244'227},
      {Paper("incode"), picture, 436'775, 198'915 + 4},
      {Paper("incode"), DomainOf({256, 256}, 1), 436'261, 198'401 + 4},
      {Paper("incode", {{"harmonizer_layers", "3"},
                        {"harmonizer_width", "32"},
                        {"harmonizer_neck", "16"},
                        {"harmonizer_norm", "true"}}),
       picture, 433'295, 198'915 + 4},
      {Paper("incode", {{"extractor", "sequence"}}), picture, 206'503, 198'915 + 4},
      {Paper("incode"), DomainOf({308'207}, 1), 202'459, 198'145 + 4},
      {Paper("incode"), DomainOf({128, 128, 128}, 1), 2'238'117, 198'657 + 4},
      {Paper("tuner"), picture, 67'331 - 512, 67'331},
      {Paper("tuner", {{"width", "416"}}), picture, 175'971 - 832, 175'971},
      {Paper("smn"), picture, 264'195, 264'195},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.options.ShortDebugString());
    const ParameterCounts counts = CountParameters(c.domain, Must(PlanFit(c.options, c.domain)));
    EXPECT_EQ(counts.trained, c.trained);
    EXPECT_EQ(counts.stored, c.stored);
  }
}

TEST(PaperPresetTest, CountsEpochsInSteps) {
  const v1::FitOptions incode = Must(PlanFit(Paper("incode"), DomainOf({510, 339}, 3)));
  EXPECT_EQ(incode.batch_size(), 65'536);
  EXPECT_EQ(incode.steps(), 1503);
  const v1::FitOptions smn = Must(PlanFit(Paper("smn"), DomainOf({768, 512}, 3)));
  EXPECT_EQ(smn.batch_size(), 393'216);
  EXPECT_EQ(smn.steps(), 5000);
}

TEST(ArchitectureTest, EveryNetworkTakesEveryEncodingAndShapeAndItsFormsAgree) {
  std::set<v1::NetworkOptions::KindCase> seen;
  for (const ArchitectureKind& kind : PictureKinds()) {
    if (!seen.insert(kind.network).second) continue;
    for (const EncodingKind& encoding : PictureEncodings()) {
      for (const v1::Domain& domain : {DomainOf({500}, 2), DomainOf({12, 9, 7}, 1), DomainOf({6, 5, 4, 3}, 4)}) {
        SCOPED_TRACE(testing::Message() << kind.name << " after " << encoding.name << ", " << domain.size_size()
                                        << " axes");
        v1::FitOptions options = Options(std::string(kind.name), {{"width", "9"}});
        options.set_encoding_name(encoding.name);
        const Built built(options, domain);
        RandomTensors random;
        for (const Parameter& parameter : built.parameters) {
          if (parameter.group == Parameter::Group::kGrid)
            parameter.value.detach().copy_(random.Uniform(parameter.shape, -0.2, 0.2));
        }
        const at::Tensor points = random.Uniform({33, domain.size_size()}, 0, 1);
        const auto values = [&](Form form) {
          return built.field->Evaluate({points}, TestBackend(form)).at(Field::kValues);
        };
        EXPECT_THAT(values(Form::kFused).sizes(), ElementsAre(33, domain.channels()));
        EXPECT_TRUE(Close(values(Form::kFused), values(Form::kPlain), 2e-3));
      }
    }
  }
}

TEST(ArchitectureTest, EveryNetworkLearnsAfterEveryEncoding) {
  const Signal signal = Paint(24, 16, 3);
  for (const ArchitectureKind& kind : PictureKinds()) {
    for (const EncodingKind& encoding : PictureEncodings()) {
      if (kind.network == v1::NetworkOptions::kMlp || encoding.name == kind.encoding || encoding.name == "none")
        continue;
      v1::FitOptions options = WithSteps(Options(std::string(kind.name), {{"width", "24"}}), 120);
      options.set_encoding_name(encoding.name);
      // Its mean alone scores 13 dB.
      EXPECT_GT(FitToModel(signal, options)->description().scores(0).psnr(), 19)
          << kind.name << " after " << encoding.name;
    }
  }
}

TEST(ArchitectureTest, MoreAxesAndChannelsThanAGridTakesWorkWithoutOne) {
  for (const ArchitectureKind& kind : PictureKinds()) {
    const v1::Domain domain = DomainOf({4, 4, 4, 4, 4, 4}, 7);
    const v1::FitOptions options = Options(std::string(kind.name), {{"width", "12"}});
    if (kind.encoding.ends_with("grid")) {
      EXPECT_THAT(PlanFit(options, domain), FailsWith(absl::StatusCode::kInvalidArgument, "at most four axes"));
      continue;
    }
    const at::Tensor values = Built(options, domain)
                                  .field->Evaluate({RandomTensors().Uniform({5, 6}, 0, 1)}, TestBackend(Form::kFused))
                                  .at(Field::kValues);
    EXPECT_THAT(values.sizes(), ElementsAre(5, 7)) << kind.name;
    EXPECT_TRUE(values.isfinite().all().item<bool>()) << kind.name;
  }
}

// The share of a level's energy beyond its band, from samples at `side` x `side`.
double EnergyBeyondBand(const Field& field, int level, int side) {
  const at::Tensor centres = (at::arange(side, at::kFloat) + 0.5) / side;
  const at::Tensor values = field
                                .Evaluate({.position = at::cartesian_prod({centres, centres}).flip(1), .level = level},
                                          TestBackend(Form::kFused))
                                .at(Field::kValues)
                                .view({side, side});
  // A Hann window hides that a grid does not wrap round, and spreads each frequency by one cycle.
  const at::Tensor window = (centres * std::numbers::pi).sin().square();
  const at::Tensor power = at::fft_fft2((values - values.mean()) * window.outer(window)).abs().square();
  const at::Tensor cycles = at::arange(side).minimum(side - at::arange(side)) - 1;
  const std::vector<double> band = field.bands()[level];
  return (power * ((cycles > band[0]).unsqueeze(0) | (cycles > band[1]).unsqueeze(1))).sum().item<double>() /
         power.sum().item<double>();
}

TEST(BandLimitTest, BaconHasThePapersBandsAndNothingBeyondThem) {
  EXPECT_THAT(Built(Paper("bacon"), DomainOf({256, 256}, 1)).field->bands(),
              ElementsAre(ElementsAre(32, 32), ElementsAre(64, 64), ElementsAre(128, 128)));
  const Built bacon(Options("bacon", {{"width", "32"}}), DomainOf({32, 16}, 1));
  EXPECT_THAT(bacon.field->bands().back(), ElementsAre(16, 8));
  for (int level = 0; level < 3; ++level) EXPECT_LT(EnergyBeyondBand(*bacon.field, level, 64), 1e-9);
}

TEST(BandLimitTest, BanfLeaksWithTentsAndHardlyWithSincs) {
  const auto leak = [](const char* kernel) {
    const Built banf(Paper("banf", {{"kernel", kernel}}), DomainOf({64, 48}, 1));
    EXPECT_THAT(banf.field->bands(), ElementsAre(ElementsAre(8, 6), ElementsAre(16, 12), ElementsAre(32, 24)));
    return EnergyBeyondBand(*banf.field, 0, 96);
  };
  EXPECT_LT(leak("sinc"), 1e-3);
  EXPECT_GT(leak("tent"), 5e-3);
}

TEST(BandLimitTest, ACoarseLevelKeepsTheSlowWaveAndDropsTheFastOne) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const auto slow = [](double x, double y) { return 0.5 + 0.3 * std::sin(kTurn * (x + 2 * y)); };
  const Signal signal = Paint(
      32, 32, 1, [&](double x, double y, int /*c*/) { return slow(x, y) + 0.1 * std::sin(kTurn * (11 * x - y)); });
  for (const char* architecture : {"bacon", "banf"}) {
    const auto model = FitToModel(signal, WithSteps(Options(architecture, {{"width", "48"}}), 400));
    for (const float x : {0.21F, 0.52F, 0.7F}) {
      float coarse = 0, fine = 0;
      ASSERT_THAT(model->Query(std::vector<float>{x, 0.4}, {&coarse, 1}, {.level = 0}), IsOk());
      ASSERT_THAT(model->Query(std::vector<float>{x, 0.4}, {&fine, 1}), IsOk());
      EXPECT_NEAR(coarse, slow(x, 0.4), 0.02) << architecture;
      EXPECT_NEAR(fine - coarse, 0.1 * std::sin(kTurn * (11 * x - 0.4)), 0.02) << architecture;
    }
  }
}

TEST(TunerTest, SamplesItsSpectrumAsPublished) {
  const at::Tensor cycles = Built(Paper("tuner"), DomainOf({512, 512}, 3))["layer.0.frequencies"];
  EXPECT_THAT(Elements(cycles).first(4), ElementsAre(1, 0, 0, 1));
  const at::Tensor low = cycles.slice(0, 2, 2 + 178);
  EXPECT_EQ(low.select(1, 0).min().item<float>(), 0);
  EXPECT_EQ(low.select(1, 1).min().item<float>(), -10);
  EXPECT_EQ(low.max().item<float>(), 10);
  // The rest are 76 distinct points of a 9 x 15 lattice.
  std::set<std::pair<float, float>> high;
  const at::Tensor places = (cycles.slice(0, 2 + 178) + 85) / 12;
  for (int row = 0; row < 76; ++row) high.emplace(Elements(places)[2 * row], Elements(places)[2 * row + 1]);
  EXPECT_EQ(high.size(), 76);
  EXPECT_TRUE(places.equal(places.round()));
  EXPECT_THAT(Elements(places.amax(0)), ElementsAre(8, 14));
}

TEST(TunerTest, KeepsItsFrequenciesAndStaysWithinItsBounds) {
  const Signal signal = Paint(48, 48, 1);
  const Settings settings = {{"width", "32"},      {"hidden_layers", "3"}, {"low_band", "3"},
                             {"low_bound", "0.5"}, {"high_bound", "0.2"},  {"deep_bound", "0.3"}};
  const std::string bytes = FitToFile(signal, WithSteps(Options("tuner", settings), 50));
  const NamedTensors stored = Must(ReadModelFile(bytes)).packed;
  const at::Tensor& cycles = stored.at("layer.0.frequencies");
  EXPECT_TRUE(cycles.equal(Built(Options("tuner", settings), signal.domain)["layer.0.frequencies"]));
  const at::Tensor largest = stored.at("layer.1.weight").abs().amax(0) * 30;
  const at::Tensor is_low = cycles.abs().amax(1) <= 3;
  EXPECT_NEAR(largest.masked_select(is_low).max().item<float>(), 0.5, 1e-6);
  EXPECT_NEAR(largest.masked_select(~is_low).max().item<float>(), 0.2, 1e-6);
  EXPECT_NEAR(stored.at("layer.2.weight").abs().max().item<float>() * 30, 0.3, 1e-6);
}

TEST(ArchitectureTest, EverySwitchFitsAndChangesTheResult) {
  const std::pair<const char*, Settings> variants[] = {
      {"smn", {{"self_mask", "false"}}},
      {"smn", {{"modulation", "sum"}}},
      {"smn", {{"sines", "1"}}},
      {"smn", {{"learn_amplitudes", "false"}}},
      {"smn", {{"mask", "sine"}}},
      {"smn", {{"hidden_layers", "4"}}},
      {"tuner", {{"bounds", "learned"}}},
      {"tuner", {{"hidden_layers", "4"}}},
      {"mfn", {{"filter", "fourier"}}},
      {"incode", {{"train_extractor", "true"}}},
      {"incode", {{"harmonizer_norm", "true"}}},
      {"incode", {{"harmonizer_bias", "-0.2"}}},
      {"relu-pe", {{"activation", "swish"}}},
      {"siren", {{"optimizer", "amsgrad"}}},
      {"siren", {{"optimizer", "rmsprop"}}},
      {"siren", {{"output", "signed"}}},
      {"siren", {{"coordinates", "stretched"}}},
  };
  const Signal signal = Paint(24, 16, 3);
  const auto psnr = [&](const char* architecture, Settings settings) {
    settings["width"] = "24";
    return FitToModel(signal, WithSteps(Options(architecture, settings), 200))->description().scores(0).psnr();
  };
  for (const auto& [architecture, settings] : variants) {
    SCOPED_TRACE(testing::Message() << architecture << " " << settings.begin()->first);
    const double changed = psnr(architecture, settings);
    EXPECT_GT(changed, 22);
    EXPECT_NE(changed, psnr(architecture, {}));
  }
}

TEST(ArchitectureTest, AContinuedFitStartsFromTheSameAnswers) {
  const Signal signal = Paint(24, 16, 3);
  for (const ArchitectureKind& kind : PictureKinds()) {
    SCOPED_TRACE(kind.name);
    const std::string start = FitToFile(signal, WithSteps(Options(std::string(kind.name), {{"width", "16"}}), 60));
    const v1::Model before = Must(ReadModelFile(start)).description;
    v1::FitOptions requested = WithSteps({}, 1);
    requested.set_seed(5);
    const auto fit = Must(Fit::Create(Must(PlanContinuedFit(requested, signal.domain, before)),
                                      {.signal = signal, .start_model = start}, "", TestDevice()));
    EXPECT_GT(Must(ReadModelFile(FinishFit(*fit))).description.scores(0).psnr(),
              std::min(before.scores(0).psnr() - 1, 45.0));

    constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
    EXPECT_THAT(PlanContinuedFit(Options("", {{"hidden_layers", "7"}}), signal.domain, before),
                FailsWith(kInvalid, "do not suit"));
    EXPECT_THAT(PlanContinuedFit({}, Paint(24, 16, 1).domain, before), FailsWith(kInvalid, "3 channels"));
  }
}

TEST(ArchitectureTest, AContinuedFitHoldsOutOnlyWhatWasNeverTrainedOn) {
  const Signal signal = Paint(24, 16, 1);
  const auto holding = [](double share) {
    v1::FitOptions options = WithSteps({}, 2);
    options.set_hold_out(share);
    return options;
  };
  const auto refused = FailsWith(absl::StatusCode::kInvalidArgument, "may have trained on");
  const v1::Model whole = FitToModel(signal, holding(0))->description();
  EXPECT_THAT(PlanContinuedFit(holding(0.2), signal.domain, whole), refused);
  EXPECT_THAT(
      PlanContinuedFit(holding(0.2), Paint(24, 16, 1, [](double x, double y, int) { return x * x * y; }).domain, whole),
      IsOk());

  v1::FitOptions seeded = holding(0.2);
  seeded.set_seed(3);
  const v1::Model part = FitToModel(signal, seeded)->description();
  EXPECT_EQ(Must(PlanContinuedFit(holding(0.2), signal.domain, part)).seed(), 3);
  EXPECT_THAT(PlanContinuedFit(holding(0.3), signal.domain, part), refused);
  seeded.set_seed(4);
  EXPECT_THAT(PlanContinuedFit(seeded, signal.domain, part), refused);
}

TEST(ArchitectureTest, DeepNetworksStillLearn) {
  const Signal signal = Paint(24, 16, 3);
  for (const char* architecture :
       {"relu-pe", "siren", "finer", "gauss", "wire", "mfn", "bacon", "incode", "tuner", "smn"}) {
    const v1::FitOptions options = WithSteps(Options(architecture, {{"width", "32"}, {"hidden_layers", "12"}}), 150);
    EXPECT_GT(FitToModel(signal, options)->description().scores(0).psnr(), 25) << architecture;
  }
}

TEST(ArchitectureTest, FiniteWeightsThatGiveNoFiniteValuesAreNotPublished) {
  const Signal signal = Paint(24, 16, 3);
  const v1::FitOptions options = WithSteps(Paper("incode", {{"width", "32"}, {"learning_rate", "10"}}), 1);
  const auto fit = Must(Fit::Create(Must(PlanFit(options, signal.domain)), {signal}, "", TestDevice()));
  ASSERT_THAT(fit->Advance(absl::InfiniteDuration()), IsOk());
  std::string file;
  EXPECT_THAT(fit->Finish(AppendTo(file)), FailsWith(absl::StatusCode::kOutOfRange, "the fit diverged"));
  EXPECT_EQ(file, "");
}

TEST(BandLimitTest, ALatticeIsLimitedByTheWorkOfItsNetwork) {
  v1::FitOptions options = Options("banf", {{"lattice", "768"}, {"hidden_layers", "8"}, {"width", "1024"}});
  options.set_encoding_name("none");
  EXPECT_THAT(PlanFit(options, DomainOf({48, 32}, 3)),
              FailsWith(absl::StatusCode::kInvalidArgument, "option lattice is 768"));
}

TEST(ArithmeticTest, Bfloat16LastsOnlyWhileItsRoundingIsLostInTheError) {
  if (!kernels::HasBfloat16()) GTEST_SKIP() << "this CPU has no bfloat16";
  const auto fit = [](const Painter& painter, const char* arithmetic) {
    return FitToModel(
               Paint(48, 48, 1, painter),
               WithSteps(Options("siren", {{"width", "64"}, {"hidden_layers", "2"}, {"arithmetic", arithmetic}}), 300))
        ->description();
  };
  const auto noisy = [](double x, double y, int c) { return Waves(x, y, c) + 0.1 * std::sin(1e5 * x * y); };
  const v1::Model rough = fit(noisy, "auto");
  EXPECT_TRUE(rough.answers_in_bfloat16());
  EXPECT_NEAR(rough.scores(0).psnr(), fit(noisy, "single").scores(0).psnr(), 0.2);
  const v1::Model smooth = fit(Waves, "auto");
  EXPECT_FALSE(smooth.answers_in_bfloat16());
  EXPECT_GT(smooth.scores(0).psnr(), 55);
  EXPECT_TRUE(fit(Waves, "half").answers_in_bfloat16());
}

}  // namespace
}  // namespace inr
