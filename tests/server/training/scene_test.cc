// Whole fits of a scene, and what their models answer.
#include <algorithm>
#include <string>
#include <vector>

#include "gmock/gmock.h"

#include "server/evaluation/evaluate.h"
#include "server/recipes/architectures.h"
#include "server/scenes/views.h"
#include "server/serving/model_file.h"
#include "server/serving/scene_model.h"
#include "tests/support/ball_scene.h"

namespace inr {
namespace {

using absl::StatusCode;
using kernels::Vec3d;

const Signal& Ball() {
  static const Signal signal = BallScene().Photograph();
  return signal;
}

double HeldOutPsnr(const Signal& signal, const v1::FitOptions& options) {
  const v1::Score score = FitToModel(signal, options)->description().scores(1);
  EXPECT_EQ(score.split(), v1::Score::HELD_OUT);
  return score.psnr();
}

bool SameWeights(const std::string& a, const std::string& b) {
  return std::ranges::equal(Must(ReadModelFile(a)).packed, Must(ReadModelFile(b)).packed,
                            [](const auto& x, const auto& y) { return x.second.equal(y.second); });
}

TEST(SceneTest, EveryArchitectureLearns) {
  ASSERT_LT(HeldOutPsnr(Ball(), SmallScene("relu", 1)), 14);
  for (const ArchitectureKind& kind : ArchitectureKinds())
    EXPECT_GT(HeldOutPsnr(Ball(), SmallScene(std::string(kind.name), 200)), 19) << kind.name;
}

TEST(SceneTest, EverySamplerLearnsWithEveryEncoding) {
  const char* const samplers[] = {"stratified", "hierarchical", "resampled", "proposal", "occupancy"};
  int turn = 0;
  for (const EncodingKind& encoding : EncodingKinds()) {
    for (int i = 0; i < 2; ++i) {
      const char* const sampler = samplers[turn++ % std::size(samplers)];
      v1::FitOptions options = SmallScene("relu", 200, {{"sampler", sampler}});
      options.set_encoding_name(encoding.name);
      EXPECT_GT(HeldOutPsnr(Ball(), options), 18.5) << encoding.name << " with " << sampler;
    }
  }
}

TEST(SceneTest, AnOpaqueCaptureIsUnboundedAndItsSkyIsLearnt) {
  const auto model = FitToModel(BallScene{.views = 32, .sky = true}.Photograph(),
                                SmallScene("auto", 400, {{"samples", "64"}, {"direction_bands", "2"}}));
  EXPECT_EQ(model->description().domain().scene().layout().space(), v1::SceneLayout::UNBOUNDED);
  EXPECT_GT(model->description().scores(1).psnr(), 20);
  // The ball's top is at a height of 12. Rays meet it from well within `near`, and from far away.
  for (const float height : {13.0F, 30.0F, 2000.0F}) {
    float traced[SceneModel::kValuesPerRay];
    ASSERT_THAT(model->scene()->TraceRays(std::vector<float>{100, -20, height, 0, 0, -1}, traced), IsOk());
    EXPECT_NEAR(height - traced[4], 11.5, height < 100 ? 1.4 : 100) << height;
  }
}

// Gives a step a GPU's fixed capacities, with the CPU's kernels.
class QueuingDevice final : public Device {
 public:
  using Device::Device;
  bool is_gpu() const override { return true; }
};

TEST(SceneTest, FixedCapacitiesTrainAsWellAsExactOnes) {
  const QueuingDevice device(TestDevice().pool());
  // The last has too little room for even the fewest rays, so that some are always lost.
  for (const v1::FitOptions& options :
       {SmallScene("auto", 200), SmallScene("zip-nerf", 200), SmallScene("mip-nerf", 200),
        SmallScene("auto", 200, {{"step_samples", "256"}, {"samples", "400"}, {"least_weight", "0"}})}) {
    const double psnr = Must(ReadModelFile(FitToFile(Ball(), options, device))).description.scores(1).psnr();
    EXPECT_NEAR(psnr, HeldOutPsnr(Ball(), options), 2) << options.architecture();
  }
}

class FittedBallTest : public testing::Test {
 protected:
  static const Model& model() {
    static const auto fitted =
        FitToModel(kScene.Photograph(),
                   SmallScene("auto", 500, {{"samples", "64"}, {"step_samples", "4096"}, {"least_weight", "0.005"}}));
    return *fitted;
  }
  static constexpr BallScene kScene = {.views = 32, .side = 32};
};

TEST_F(FittedBallTest, ANewViewHasTheBallsColourDepthOpacityAndNormals) {
  const v1::Camera camera = Resized(kScene.CameraAt(3.5), 40, 30);
  std::vector<float> colour(3600), depth(1200), opacity(1200), normals(3600), band(120);
  ASSERT_THAT(
      model().scene()->RenderView(camera, 0, 30, SceneModel::Colour{0, 1, 0}, {colour, depth, opacity, normals}),
      IsOk());
  const kernels::Camera lens = KernelCamera(camera);
  double inner = 0, colour_error = 0, depth_error = 0, agreement = 0;
  for (int i = 0; i < 1200; ++i) {
    const int row = i / 40;
    const kernels::Vec3 own = lens.Through(i % 40 + 0.5F, row + 0.5F);
    const Vec3d direction = (lens.to_world * own).As<double>();
    const auto at = [&](const std::vector<float>& v) { return Vec3d{v[3L * i], v[3L * i + 1], v[3L * i + 2]}; };
    if (own.z < 0.91) {
      EXPECT_LT(opacity[i] + Length(at(colour) - Vec3d{0, 1, 0}), 0.05);
    } else if (own.z > 0.96) {
      const double distance = kScene.Hit(lens.position, direction).value_or(0);
      const Vec3d normal = Normalized(lens.position + direction * distance - kScene.centre);
      EXPECT_GT(opacity[i], 0.95);
      ++inner;
      colour_error += Length(at(colour) - BallScene::ColourAt(normal));
      depth_error += std::abs(depth[i] - distance * own.z);
      agreement += Dot(at(normals), normal);
    }
  }
  EXPECT_LT(colour_error / inner, 0.03);
  EXPECT_LT(depth_error / inner, 0.1 * kScene.radius);
  EXPECT_GT(agreement / inner, 0.9);

  ASSERT_THAT(model().scene()->RenderView(camera, 14, 1, SceneModel::Colour{0, 1, 0}, {band}), IsOk());
  EXPECT_TRUE(std::ranges::equal(band, std::span(colour).subspan(1680, 120)));
}

TEST_F(FittedBallTest, RaysAndDensitiesAgreeInTheCallersUnits) {
  // Near the rim, where the ball is thin enough to see through somewhere.
  int translucent = 0;
  for (int rung = 0; rung < 40; ++rung) {
    const float height = 4 + 0.05F * rung;
    const float ray[] = {80, -20, 7 + height, 3, 0, 0};
    float traced[SceneModel::kValuesPerRay];
    ASSERT_THAT(model().scene()->TraceRays(ray, traced), IsOk());
    std::vector<float> points, densities(2000);
    for (int i = 0; i < 2000; ++i) points.insert(points.end(), {90 + 0.01F * i, ray[1], ray[2]});
    ASSERT_THAT(model().scene()->Densities(points, densities), IsOk());
    double depth = 0;
    for (const float density : densities) depth += 0.01 * density;
    EXPECT_NEAR(traced[3], 1 - std::exp(-depth), 0.04) << height;
    if (traced[3] > 0.1 && traced[3] < 0.9) {
      ++translucent;
      EXPECT_NEAR(traced[4], 20, 2);
    }
  }
  EXPECT_GT(translucent, 1);

  float values[8];
  ASSERT_THAT(model().scene()->QueryPoints(std::vector<float>{95.5, -20, 7, 1, 0, 0, 1e9, 0, 0, 1, 0, 0}, 6, values),
              IsOk());
  EXPECT_NEAR(values[0], 0.1, 0.1);
  EXPECT_GT(values[3], 0.5);
  EXPECT_EQ(values[7], 0);
  EXPECT_THAT(model().scene()->TraceRays(std::vector<float>(6), values),
              FailsWith(StatusCode::kInvalidArgument, "is zero"));
  EXPECT_THAT(model().scene()->TraceRays(std::vector<float>(6, NAN), values),
              FailsWith(StatusCode::kInvalidArgument, "finite"));
}

TEST_F(FittedBallTest, ItsScoreIsThatOfItsRenders) {
  const v1::Scene& scene = model().description().domain().scene();
  ASSERT_THAT(ViewsOf(scene, /*held_out=*/true), testing::ElementsAre(0, 8, 16, 24));
  Signal truth = kScene.Photograph();
  const std::span<const uint8_t> pixels = truth.arrays.begin()->second.values<uint8_t>();
  double psnr = 0;
  for (const int view : {0, 8, 16, 24}) {
    std::vector<float> colour(3072);
    ASSERT_THAT(model().scene()->RenderView(scene.views(view).camera(), 0, 32, std::nullopt, {colour}), IsOk());
    double squares = 0;
    for (size_t i = 0; i < colour.size(); ++i) {
      const auto pixel = pixels.subspan(4 * (1024L * view + i / 3));
      squares += std::pow(colour[i] - std::lerp(1.0, pixel[i % 3] / 255.0, pixel[3] / 255.0), 2);
    }
    psnr -= 10 * std::log10(squares / 3072) / 4;
  }
  const v1::Score& score = model().description().scores(1);
  EXPECT_NEAR(score.psnr(), psnr, 1e-3);
  EXPECT_GT(score.psnr(), 30);
  EXPECT_GT(score.ssim(), 0.95);
  EXPECT_EQ(score.views(), 4);
  HoldOutViews(0.125, *truth.domain.mutable_scene());
  EXPECT_EQ(Must(Evaluate(model(), truth, {}, TestDevice(), [] { return absl::OkStatus(); })).score.psnr(),
            score.psnr());
}

TEST(SceneTest, HeldOutViewsAndMaskedPixelsNeverReachTheWeights) {
  const auto fit = [](bool spoiled) {
    Signal signal = BallScene().Photograph();
    const std::span<uint8_t> pixels = signal.arrays.begin()->second.values<uint8_t>();
    const Array& mask = signal.arrays[std::string(Signal::kMask)] =
        Array(v1::ELEMENT_TYPE_UINT8, {std::ssize(pixels) / 4});
    for (int64_t i = 0; i < mask.size(); ++i) {
      mask.values<uint8_t>()[i] = i / 576 == 3 && i % 24 < 12 ? 0 : 255;
      if (spoiled && (i / 576 % 8 == 0 || mask.values<uint8_t>()[i] == 0))
        std::ranges::fill(pixels.subspan(4 * i, 4), i % 256);
    }
    return FitToFile(signal, SmallScene("auto", 30));
  };
  EXPECT_TRUE(SameWeights(fit(false), fit(true)));
}

TEST(SceneTest, AlphaInHeldOutViewsOrStrayPixelsLeavesAnOpaqueCaptureClosed) {
  Signal signal = BallScene{.sky = true}.Photograph();
  const std::string clean = FitToFile(signal, SmallScene("auto", 10));
  const std::span<uint8_t> pixels = signal.arrays.begin()->second.values<uint8_t>();
  std::ranges::fill(pixels.first(2304), 0);
  signal.domain.set_has_alpha(true);
  EXPECT_TRUE(SameWeights(FitToFile(signal, SmallScene("auto", 10)), clean));
  pixels[2304 + 3] = 0;
  EXPECT_FALSE(FitToModel(signal, SmallScene("auto", 1))->description().domain().has_alpha());
}

TEST(SceneTest, WhatIsMaskedWhollyIsNotScoredAndAFitOfNothingFails) {
  Signal signal = BallScene().Photograph();
  const auto create = [&](const v1::FitOptions& options) {
    return Fit::Create(Must(PlanFit(options, signal.domain)), {signal}, "", TestDevice());
  };
  v1::FitOptions elsewhere = SmallScene("auto", 1);
  for (const double bound : {100, -20, 90, 101, -19, 91}) elsewhere.add_bounds(bound);
  EXPECT_THAT(create(elsewhere), FailsWith(StatusCode::kInvalidArgument, "show nothing"));

  const Array& mask = signal.arrays[std::string(Signal::kMask)] = Array(v1::ELEMENT_TYPE_UINT8, {16L * 576});
  for (int64_t i = 0; i < mask.size(); ++i) mask.values<uint8_t>()[i] = i / 576 % 2 * 255;
  const auto scores = FitToModel(signal, SmallScene("auto", 1))->description().scores();
  ASSERT_EQ(scores.size(), 1);
  EXPECT_EQ(scores[0].views(), 4);
  std::ranges::fill(mask.values<uint8_t>(), 0);
  EXPECT_THAT(create(SmallScene("auto", 1)), FailsWith(StatusCode::kInvalidArgument, "masked"));
}

TEST(SceneTest, EveryDensityLearnsBehindAnOccupancyGrid) {
  for (const char* density : {"relu", "softplus"})
    EXPECT_GT(HeldOutPsnr(Ball(), SmallScene("auto", 400, {{"density", density}})), 19) << density;
}

TEST(SceneTest, ATargetIsCheckedInSlicesAndEndsTheFit) {
  v1::FitOptions options = SmallScene("auto", 300);
  options.set_target_psnr(20);
  const auto fit = Must(Fit::Create(Must(PlanFit(options, Ball().domain)), {Ball()}, "", TestDevice()));
  int64_t slices = 0;
  for (; !fit->done(); ++slices) ASSERT_THAT(fit->Advance(absl::ZeroDuration()), IsOk());
  const v1::Model model = Must(ReadModelFile(FinishFit(*fit))).description;
  EXPECT_GE(model.scores(0).psnr(), 20);
  EXPECT_LT(model.steps(), 300);
  // A slice for each of the four training views but the first, and for each held-out one.
  EXPECT_GE(slices, model.steps() + 5);
}

TEST(SceneTest, AResumedFitOnOtherThreadsGivesTheSameFile) {
  ComputePool pool(3);
  const Device other(pool);
  for (const char* architecture : {"auto", "zip-nerf", "incode"}) {
    const v1::FitOptions options = Must(PlanFit(SmallScene(architecture, 50), Ball().domain));
    const auto first = Must(Fit::Create(options, {Ball()}, "", TestDevice()));
    while (first->progress().step() < 21) ASSERT_THAT(first->Advance(absl::ZeroDuration()), IsOk());
    std::string checkpoint;
    ASSERT_THAT(first->WriteCheckpoint(AppendTo(checkpoint)), IsOk());
    EXPECT_TRUE(FinishFit(*Must(Fit::Create(options, {Ball()}, checkpoint, other))) == FinishFit(*first))
        << architecture;
  }
}

TEST(SceneTest, AContinuedFitImprovesAndKeepsItsHeldOutViews) {
  const std::string start = FitToFile(Ball(), SmallScene("auto", 60));
  const v1::Model before = Must(ReadModelFile(start)).description;
  v1::FitOptions requested = Options("", {{"step_samples", "1024"}});
  requested.set_steps(100);
  const v1::FitOptions options = Must(PlanContinuedFit(requested, Ball().domain, before));
  const std::string continued =
      FinishFit(*Must(Fit::Create(options, {.signal = Ball(), .start_model = start}, "", TestDevice())));
  EXPECT_GT(Must(ReadModelFile(continued)).description.scores(1).psnr(), before.scores(1).psnr() + 0.5);
  requested.set_hold_out(0.25);
  EXPECT_THAT(PlanContinuedFit(requested, Ball().domain, before),
              FailsWith(StatusCode::kInvalidArgument, "has trained on \"view004\""));
}

TEST(SceneTest, ADamagedSceneInAModelFileIsRefused) {
  const std::string good = FitToFile(Ball(), SmallScene("auto", 1));
  const auto load = [&](const std::function<void(v1::Model&)>& damage) {
    ModelFile file = Must(ReadModelFile(good));
    damage(file.description);
    std::string bytes;
    ABSL_CHECK_OK(WriteModelFile(file, AppendTo(bytes)));
    return Model::Load(bytes, TestDevice());
  };
  const auto scene = [](v1::Model& model) { return model.mutable_domain()->mutable_scene(); };
  EXPECT_THAT(load([&](v1::Model& m) { scene(m)->clear_views(); }),
              FailsWith(StatusCode::kInvalidArgument, "training views"));
  EXPECT_THAT(load([&](v1::Model& m) { scene(m)->mutable_layout()->clear_focus(); }),
              FailsWith(StatusCode::kInvalidArgument, "layout"));
  EXPECT_THAT(load([&](v1::Model& m) { scene(m)->mutable_views(2)->mutable_camera()->set_fx(0); }),
              FailsWith(StatusCode::kInvalidArgument, "view002"));
  EXPECT_THAT(load([](v1::Model& m) { m.mutable_options()->clear_radiance(); }),
              FailsWith(StatusCode::kInvalidArgument, "radiance"));
}

TEST(ScenePlanTest, EveryDefaultIsCompleteStableAndWithinABudget) {
  for (const ArchitectureKind& kind : ArchitectureKinds()) {
    for (const Processor processor : {Processor::kCpu, Processor::kGpu}) {
      for (const char* preset : {"fast", "paper"}) {
        SCOPED_TRACE(testing::Message() << kind.name << " " << preset);
        v1::FitOptions options = Options(std::string(kind.name));
        options.set_preset(preset);
        const auto planned = PlanFit(options, Ball().domain, processor);
        ASSERT_THAT(planned, IsOk());
        EXPECT_THAT(CheckOptionsComplete(*planned), IsOk());
        EXPECT_EQ(Must(PlanFit(*planned, Ball().domain)).SerializeAsString(), planned->SerializeAsString());
      }
    }
    v1::FitOptions options = Options(std::string(kind.name));
    options.set_max_parameters(200'000);
    EXPECT_THAT(PlanFit(options, Ball().domain), IsOk()) << kind.name;
  }
}

TEST(ScenePlanTest, EveryArchitectureTakesEveryEncoding) {
  for (const ArchitectureKind& kind : ArchitectureKinds()) {
    for (const EncodingKind& encoding : EncodingKinds()) {
      for (const char* preset : {"fast", "paper"}) {
        v1::FitOptions options = Options(std::string(kind.name));
        options.set_encoding_name(encoding.name);
        options.set_preset(preset);
        const bool refused = kind.name == "banf" && !encoding.on_points.empty();
        EXPECT_THAT(PlanFit(options, Ball().domain), refused ? FailsWith(StatusCode::kInvalidArgument, "banf") : IsOk())
            << kind.name << " " << encoding.name << " " << preset;
      }
    }
  }
}

TEST(ScenePlanTest, PaperPresetsHaveThePublishedSizes) {
  const auto weights = [](const char* architecture) {
    v1::FitOptions options = Options(architecture);
    options.set_preset("paper");
    return CountParameters(Ball().domain, Must(PlanFit(options, Ball().domain))).network;
  };
  // Here the colour network also reads the raw density, which is one more input to its first layer.
  EXPECT_EQ(weights("nerf"), 2 * (595'844 + 128));
  EXPECT_EQ(weights("mip-nerf"), 612'740 + 128);
  EXPECT_EQ(weights("siren"), 201'842 + 182);
}

TEST(ScenePlanTest, RefusalsNameTheCauseAndTheCure) {
  const auto refused = [](const std::string& text) { return FailsWith(StatusCode::kInvalidArgument, text); };
  v1::Domain large = BallScene{.views = 300, .side = 4}.Photograph().domain;
  for (v1::Scene::View& view : *large.mutable_scene()->mutable_views())
    *view.mutable_camera() = Resized(view.camera(), 4000, 3000);
  EXPECT_THAT(PlanFit({}, large), refused("--set downscale=2"));
  EXPECT_THAT(PlanFit(Options("", {{"downscale", "2"}}), large), IsOk());

  const v1::Domain picture = Paint(8, 8, 3).domain;
  EXPECT_THAT(PlanFit(Options("nerf"), picture), refused("only posed photographs"));
  EXPECT_THAT(PlanFit(Options("relu", {{"footprint", "cone"}}), Ball().domain), refused("needs an encoding"));
  EXPECT_THAT(PlanFit(Options("nerf", {{"skip_layer", "9"}}), Ball().domain), refused("below hidden_layers"));
  v1::FitOptions options = Options("nerf");
  options.set_batch_size(1 << 20);
  EXPECT_THAT(PlanFit(options, Ball().domain), refused("batch_size"));
  options.set_task("image");
  EXPECT_THAT(PlanFit(options, Ball().domain), refused("need radiance"));
  EXPECT_THAT(CheckReference(Ball().domain, picture), refused("posed photographs"));
}

}  // namespace
}  // namespace inr
