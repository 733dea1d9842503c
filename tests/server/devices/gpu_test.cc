// Each test runs on the emulated GPU, and on a real one if there is one.
#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

#include "server/devices/cuda_device.h"
#include "server/devices/self_check.h"
#include "server/evaluation/evaluate.h"
#include "server/networks/field.h"
#include "server/tensors/guarded.h"
#include "tests/support/ball_scene.h"
#include "tests/support/chain_problems.h"
#include "tests/support/emulated_gpu.h"
#include "tests/support/painted_signal.h"

namespace inr {
namespace {

using Kind = kernels::Activation::Kind;

class GpuTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!is_real()) {
      gpu_ = std::make_unique<EmulatedGpu>(TestDevice().pool());
      return;
    }
    absl::StatusOr<std::unique_ptr<Device>> opened = OpenCudaDevice(0, TestDevice().pool());
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables.
    if (!opened.ok() && std::getenv("INR_REQUIRE_GPU") == nullptr) GTEST_SKIP() << opened.status().message();
    ASSERT_THAT(opened, IsOk());
    gpu_ = *std::move(opened);
  }

  static bool is_real() { return GetParam() == "Cuda"; }
  // Whether batches fill a real GPU, which would take a sanitizer too long.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables.
  static bool large() { return is_real() && std::getenv("INR_SMALL_BATCHES") == nullptr; }
  ChainProblems Problems() const {
    return ChainProblems({Form::kFused, gpu_.get(), Device::Priority::kTraining}, {.values = 3e-3, .gradients = 2e-2});
  }
  bool Supports(const Problem& problem) const {
    return gpu_->kernels(Device::Priority::kTraining).Supports(KernelChain(problem.chain, problem.input.size(1)).get());
  }

  std::unique_ptr<Device> gpu_;
};

using GpuKernelTest = GpuTest;
using GpuFitTest = GpuTest;
INSTANTIATE_TEST_SUITE_P(Emulated, GpuKernelTest, testing::Values("Emulated"));
INSTANTIATE_TEST_SUITE_P(Emulated, GpuFitTest, testing::Values("Emulated"));
INSTANTIATE_TEST_SUITE_P(Cuda, GpuKernelTest, testing::Values("Cuda"));
INSTANTIATE_TEST_SUITE_P(Cuda, GpuFitTest, testing::Values("Cuda"));

TEST_P(GpuKernelTest, PassTheStartUpCheck) {
  CheckKernels(*gpu_);
  EXPECT_TRUE(gpu_->trusts_all());
}

TEST_P(GpuKernelTest, GridsAgree) {
  ChainProblems problems = Problems();
  for (const auto interpolation : {v1::GridOptions::LINEAR, v1::GridOptions::B_SPLINE, v1::GridOptions::O_MOMS}) {
    for (int dimensions = 1; dimensions <= kernels::kMaxGridDimensions; ++dimensions) {
      SCOPED_TRACE(absl::StrCat("interpolation ", interpolation, ", ", dimensions, " axes"));
      const v1::GridOptions dense = Pyramid(interpolation, 1, 0), hashed = Pyramid(interpolation, 2, 61);
      problems.ExpectAgreement(problems.Make(77, dimensions, {}, &dense));
      problems.ExpectAgreement(problems.Make(77, dimensions, {{3, {}}}, &hashed));
    }
  }
}

TEST_P(GpuKernelTest, ActivationsAgree) {
  ChainProblems problems = Problems();
  for (const kernels::Activation activation : AllActivations()) {
    SCOPED_TRACE(static_cast<int>(activation.kind));
    // A ReLU comes only straight after coordinates, where rounding is too fine to flip it.
    const kernels::Activation later = activation.kind == Kind::kRelu ? kernels::Activation{} : activation;
    problems.ExpectAgreement(problems.Make(50, 2, {{38, activation}, {22, later, false}, {6, later}}));
  }
}

TEST_P(GpuKernelTest, GridsAgreeOnPointsThatComeInOrder) {
  ChainProblems problems = Problems();
  for (const auto interpolation : {v1::GridOptions::LINEAR, v1::GridOptions::O_MOMS}) {
    for (const int features : {1, 2}) {
      const v1::GridOptions grid = Pyramid(interpolation, features, 61);
      Problem problem = problems.Make(large() ? 20'001 : 701, 3, {{3, {}}}, &grid);
      problem.input = problem.input.mul(0.1).cumsum(0).frac();
      problems.ExpectAgreement(problem);
    }
  }
}

TEST_P(GpuKernelTest, SmallReluNetworksAgree) {
  ChainProblems problems = Problems();
  constexpr kernels::Activation kRelu{Kind::kRelu};
  const std::vector<LayerSpec> networks[] = {{{16, {Kind::kSigmoid}}},
                                             {{64, kRelu}, {16, {}}},
                                             {{21, kRelu, false}, {1, {Kind::kExponential}}},
                                             {{64, kRelu}, {64, kRelu}, {3, {Kind::kSigmoid}}},
                                             {{7, kRelu}, {34, kRelu}, {4, {}, false}}};
  for (const int inputs : {6, 19, 32}) {
    for (const std::vector<LayerSpec>& layers : networks) {
      SCOPED_TRACE(absl::StrCat(inputs, " inputs, ", layers.size(), " layers, the first of ", layers[0].outputs));
      Problem problem = problems.Make(large() && inputs == 32 ? 60'001 : 9 * inputs + 1, inputs, layers);
      // Numbers this round reach each ReLU exactly, so that none flips.
      for (at::Tensor* leaf : problem.Leaves()) leaf->mul_(8).round_().div_(8);
      problems.ExpectAgreement(problem);
    }
  }
}

TEST_P(GpuKernelTest, WiredChainsAgree) {
  ChainProblems problems = Problems();
  const v1::GridOptions narrow = Pyramid(v1::GridOptions::LINEAR, 2, 0);
  v1::GridOptions wide = Pyramid(v1::GridOptions::LINEAR, 4, 0);
  wide.set_levels(6);
  const struct {
    int points, inputs, width;
    const v1::GridOptions* grid;
  } cases[] = {{33, 2, 70, nullptr},
               {large() ? 100'001 : 300, 3, 5, nullptr},
               {40, 7, 16, nullptr},
               {40, 2, 17, &narrow},
               {40, 2, 33, &wide}};
  for (const auto& [points, inputs, width, grid] : cases) {
    for (int index = 0; const std::vector<LayerSpec>& layers : WiredChains(width)) {
      SCOPED_TRACE(absl::StrCat("width ", width, ", chain ", index++));
      const Problem problem = problems.Make(points, inputs, layers, grid);
      EXPECT_TRUE(Supports(problem));
      problems.ExpectAgreement(problem);
    }
  }
}

TEST_P(GpuKernelTest, EveryReaderOfCoordinatesKeepsTheirDigits) {
  ChainProblems problems = Problems();
  constexpr kernels::Activation kFine{Kind::kSine, 1000};
  constexpr int kIn = Wiring::kInput, kNone = Wiring::kNone;
  for (const int inputs : {2, 5, 6}) {
    SCOPED_TRACE(inputs);
    // Directly, through a diagonal, and through their squares.
    problems.ExpectAgreement(problems.Make(33, inputs,
                                           {{20, kFine},
                                            {20, kFine, true, Wiring{kIn, kNone, 0}},
                                            {inputs, {Kind::kSquare}, true, Wiring{kIn}, true},
                                            {20, {Kind::kSine, 200}, true, Wiring{2, kNone, 1}},
                                            {3, {}}}));
  }
}

TEST_P(GpuKernelTest, PairsGateOnlyPairs) {
  ChainProblems problems = Problems();
  constexpr kernels::Activation kPairs{Kind::kComplexGabor, 1, 0.7};
  const Problem alike = problems.Make(
      33, 2, {{22, kPairs}, {22, kPairs, true, Wiring{0, 0, 0}, true}, {22, {}, true, {}, true}, {3, {}}});
  EXPECT_TRUE(Supports(alike));
  problems.ExpectAgreement(alike);
  const Problem mixed = problems.Make(33, 2, {{22, kPairs}, {22, {}, true, Wiring{0, Wiring::kNone, 0}}});
  EXPECT_FALSE(Supports(mixed));
  problems.ExpectAgreement(mixed);
}

TEST_P(GpuKernelTest, SeventyTwoLayersAreFused) {
  ChainProblems problems = Problems();
  std::vector<LayerSpec> layers = {{4, {Kind::kSine, 1}}};
  for (int sum = 0; sum < 71; ++sum) layers.push_back({4, {}, true, Wiring{Wiring::kInput, sum}});
  const Problem deepest = problems.Make(9, 2, layers);
  EXPECT_TRUE(Supports(deepest));
  problems.ExpectAgreement(deepest);
  layers.push_back({3, {}});
  EXPECT_FALSE(Supports(problems.Make(9, 2, layers)));
}

TEST_P(GpuKernelTest, FrozenLayersChangeNoOtherGradient) {
  ChainProblems problems = Problems();
  const Backend backend{Form::kFused, gpu_.get(), Device::Priority::kTraining};
  for (const auto& layers : {{{20, {Kind::kSine, 2}}, {20, {Kind::kSine, 2}}, {3, {}}}, WiredChains(20)[0]}) {
    const Problem problem = problems.Make(20, 2, layers);
    const auto train = [&](size_t frozen) {
      const Problem copy = problem.CopyAs(at::kFloat, backend.memory());
      for (size_t i = 0; i < frozen; ++i) {
        copy.chain.layers[i].weight.set_requires_grad(false);
        copy.chain.layers[i].bias.set_requires_grad(false);
      }
      const at::Tensor input = copy.input.detach();
      BackpropagateSquaredError(copy.chain, input, input.new_ones({20, copy.chain.outputs()}), 1, backend);
      return copy.chain.layers;
    };
    const std::vector<Layer> expected = train(0);
    for (size_t frozen = 1; frozen <= layers.size(); ++frozen) {
      const std::vector<Layer> actual = train(frozen);
      for (size_t i = frozen; i < layers.size(); ++i)
        EXPECT_TRUE(Close(actual[i].weight.grad(), expected[i].weight.grad().cpu(), 1e-5)) << frozen << ", " << i;
    }
  }
}

TEST_P(GpuKernelTest, SingleArithmeticIsFloat32) {
  ChainProblems problems({Form::kFused, gpu_.get(), Device::Priority::kTraining, Arithmetic::kSingle},
                         {.values = 1e-5, .gradients = 1e-4});
  problems.ExpectAgreement(problems.Make(50, 2, WiredChains(40)[0]));
}

TEST_P(GpuKernelTest, EveryWidthAndCountAgrees) {
  ChainProblems problems = Problems();
  for (const int width : {1, 4, 5, 6, 15, 16, 17, 33, 65}) {
    SCOPED_TRACE(width);
    problems.ExpectAgreement(problems.Make(width * 5 - 4, width, {{66 - width, {Kind::kSine, 1}}, {width, {}}}));
  }
}

TEST_P(GpuKernelTest, WideNetworksAndSeveralPassesAgree) {
  ChainProblems problems = Problems();
  problems.ExpectAgreement(
      problems.Make(large() ? 110'001 : 125, 2, {{256, {Kind::kSine, 200}}, {256, {Kind::kSine, 1}}, {3, {}}}));
  const v1::GridOptions grid = Pyramid(v1::GridOptions::LINEAR, 4, 0);
  problems.ExpectAgreement(problems.Make(large() ? 200'001 : 1201, 2, {{16, {Kind::kSine, 1}}, {3, {}}}, &grid));
  problems.ExpectAgreement(problems.Make(0, 2, {{3, {}}}, &grid));
}

TEST_P(GpuKernelTest, RowsBeyondTheLivePointsAreLeftAlone) {
  ChainProblems problems = Problems();
  const Backend backend{Form::kFused, gpu_.get(), Device::Priority::kTraining};
  const v1::GridOptions grid = Pyramid(v1::GridOptions::LINEAR, 2, 61);
  constexpr kernels::Activation kRelu{Kind::kRelu}, kWave{Kind::kSine, 1};
  constexpr int kRows = 700;
  for (const Problem& made :
       {problems.Make(kRows, 3, {}, &grid), problems.Make(kRows, 3, {{64, kRelu}, {16, {}}}, &grid),
        problems.Make(kRows, 32, {{64, kRelu}, {64, kRelu}, {3, {}}}), problems.Make(kRows, 2, {{130, kWave}, {3, {}}}),
        problems.Make(kRows, 2, WiredChains(20)[1], &grid)}) {
    const Problem problem = made.CopyAs(at::kFloat, backend.memory());
    const KernelChain kernel(problem.chain, problem.input.size(1));
    // Gives the kernels `rows` rows, of which those from `live` on are NaN.
    const auto run = [&](int rows, int live) {
      const at::Tensor input = problem.input.detach().clone();
      const at::Tensor seed = input.new_ones({kRows, problem.chain.outputs()});
      for (const at::Tensor& tensor : {input, seed}) tensor.slice(0, live).fill_(NAN);
      const at::Tensor output = seed.new_full(seed.sizes(), 7), input_gradient = input.new_full(input.sizes(), 7);
      const at::Tensor loss = input.new_zeros({}), count = input.new_full({}, live, at::kInt);
      std::vector<at::Tensor> results;
      for (const at::Tensor& operand : kernel.operands()) results.push_back(input.new_zeros(operand.sizes()));
      kernels::Chain chain = kernel.WithGradients(results);
      if (rows != live) chain.live_points = count.data_ptr<int32_t>();
      const float* points = input.data_ptr<float>();
      backend.kernels().ChainForward(chain, points, rows, output.data_ptr<float>());
      backend.kernels().ChainBackward(chain, points, rows, seed.data_ptr<float>(),
                                      chain.grid ? nullptr : input_gradient.data_ptr<float>());
      backend.kernels().ChainSquaredError(chain, points, rows, seed.data_ptr<float>(), 1, loss.data_ptr<float>());
      results.insert(results.end(), {output, input_gradient, loss});
      return results;
    };
    for (const auto& [rows, live] : {std::pair{kRows, 0}, {kRows, 37}, {kRows, 401}, {50, 60}}) {
      const std::vector<at::Tensor> actual = run(rows, live),
                                    expected = run(std::min(rows, live), std::min(rows, live));
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_TRUE(Close(actual[i], expected[i].cpu(), 1e-4)) << live << " of " << rows << ", result " << i;
    }
  }
}

TEST_P(GpuKernelTest, ANetworkTooWideForSharedMemoryRunsInLibTorch) {
  ChainProblems problems = Problems();
  const Problem problem = problems.Make(9, 2, {{2048, {Kind::kSine, 1}}, {3, {}}});
  EXPECT_FALSE(Supports(problem));
  problems.ExpectAgreement(problem);
}

TEST(GpuArchitectureTest, EachIsFusedOnAnH100AtItsDefaultSizeAndAtItsDeepestAndWidest) {
  const EmulatedGpu h100(TestDevice().pool(), /*shared_bytes=*/227 << 10);
  v1::Domain domain = Paint(8, 8, 3).domain;
  domain.set_size(0, 768);
  domain.set_size(1, 512);
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    const std::string& name = architecture.name();
    std::vector<v1::FitOptions> sizes = {Options(name), Options(name)};
    sizes[1].set_preset("paper");
    // BANF's own chain is a grid, whatever the size of the networks that fill it.
    if (name != "banf") {
      sizes.push_back(Options(name, {{"hidden_layers", "16"}, {"width", "8"}}));
      sizes.push_back(Options(name, {{"width", "1024"}}));
    }
    for (const v1::FitOptions& options : sizes) {
      SCOPED_TRACE(options.ShortDebugString());
      Parameters parameters;
      const auto field = MakeField(Must(PlanFit(options, domain)), {{768, 512}, 3}, parameters);
      parameters.Initialize(0);
      const Backend cpu = TestBackend(Form::kFused);
      for (const std::optional<Chain>& chain : {field->TrainingChain(cpu), field->AsChain(std::nullopt, cpu)})
        EXPECT_TRUE(chain && h100.kernels(cpu.priority).Supports(KernelChain(*chain, 2).get()));
    }
  }
}

v1::FitOptions SmallFit(const std::string& architecture) {
  const bool is_grid = architecture == "auto" || architecture.ends_with("grid");
  v1::FitOptions options = is_grid ? Options(architecture) : Options(architecture, {{"width", "16"}});
  options.set_steps(100);
  options.set_batch_size(96);
  if (is_grid) options.set_max_parameters(500);
  return options;
}

std::vector<float> Enlarge(const std::string& file, const Device& device) {
  const auto model = Must(Model::Load(file, device));
  v1::View view;
  view.set_scale(1.7);
  const RenderPlan plan = Must(PlanRender(view, model->description().domain()));
  std::vector<float> values(plan.y.size * plan.row_values());
  ABSL_CHECK_OK(model->Render(plan, 0, values));
  return values;
}

double Score(const std::string& file) { return Must(Model::Load(file, TestDevice()))->description().scores(0).psnr(); }

TEST_P(GpuFitTest, AScenesScoreIsTheCpusAndItsModelRendersAlikeOnBoth) {
  const Signal scene = BallScene{.views = 9, .side = 12}.Photograph();
  // The emulator is slow.
  const bool real = gpu_->cuda_index() >= 0;
  for (const char* architecture : {"auto", "zip-nerf", "nerf", "mip-nerf", "incode", "smn"}) {
    SCOPED_TRACE(architecture);
    const v1::FitOptions options = SmallScene(architecture, real ? 60 : 4, {{"step_samples", "256"}});
    const auto model = Must(Model::Load(FitToFile(scene, options, *gpu_), TestDevice()));
    const double psnr = model->description().scores(1).psnr();
    EXPECT_NEAR(psnr, FitToModel(scene, options)->description().scores(1).psnr(), real ? 2 : 0.5);
    Signal held_out = scene;
    held_out.domain = model->description().domain();
    EXPECT_NEAR(Must(Evaluate(*model, held_out, {}, TestDevice(), absl::OkStatus)).score.psnr(), psnr, 0.1);
    if (!real) break;
  }
}

TEST_P(GpuFitTest, ScoresAsTheCpuDoesAndItsModelsAnswerAlikeOnBoth) {
  const Signal signal = Paint(24, 16, 3, Waves, v1::ELEMENT_TYPE_UINT8);
  for (const v1::Architecture& architecture : PictureArchitectures()) {
    SCOPED_TRACE(architecture.name());
    const std::string file = FitToFile(signal, SmallFit(architecture.name()), *gpu_);
    // The mean alone scores 13 dB. At this size TUNER and a bare ReLU network are slow.
    EXPECT_GT(Score(file), architecture.name() == "tuner" || architecture.name() == "relu" ? 14 : 17);
    // Fits this small are chaotic, so the devices are compared before their rounding has had time to part them.
    v1::FitOptions brief = SmallFit(architecture.name());
    brief.set_steps(12);
    EXPECT_NEAR(Score(FitToFile(signal, brief, *gpu_)), Score(FitToFile(signal, brief)), 0.5);
    // Float16 has steps of 0.001 near 1. These carry colours in hidden units of that size, or amplify their rounding.
    const std::set<std::string> coarse = {"hash-grid", "dense-grid", "relu", "gauss", "wire"};
    const float tolerance = coarse.contains(architecture.name()) ? 8e-3 : 3e-3;
    EXPECT_THAT(Enlarge(file, *gpu_), testing::Pointwise(testing::FloatNear(tolerance), Enlarge(file, TestDevice())));
  }
}

TEST_P(GpuFitTest, ACheckpointResumesOnTheOtherDevice) {
  const Signal signal = Paint(24, 16, 3, Waves, v1::ELEMENT_TYPE_UINT8);
  const v1::FitOptions options = Must(PlanFit(SmallFit("auto"), signal.domain));
  std::string checkpoint;
  for (int turn = 0;; ++turn) {
    const auto fit = Must(Fit::Create(options, {signal}, checkpoint, turn % 2 == 0 ? *gpu_ : TestDevice()));
    if (fit->done()) {
      EXPECT_GT(turn, 2);
      EXPECT_NEAR(Score(FinishFit(*fit)), Score(FitToFile(signal, options)), 1);
      return;
    }
    for (int run = 0; run < 3; ++run) ASSERT_THAT(fit->Advance(absl::ZeroDuration()), IsOk());
    checkpoint.clear();
    ASSERT_THAT(fit->WriteCheckpoint(AppendTo(checkpoint)), IsOk());
  }
}

TEST_P(GpuFitTest, FitsAndQueriesShareTheDevice) {
  const Signal signal = Paint(24, 16, 3, Waves, v1::ELEMENT_TYPE_UINT8);
  const std::string file = FitToFile(signal, SmallFit("auto"));
  const std::vector<float> expected = Enlarge(file, *gpu_);
  const auto fit = [&] { EXPECT_NEAR(Score(FitToFile(signal, SmallFit("auto"), *gpu_)), Score(file), 1); };
  const std::jthread first(fit), second(fit);
  for (int i = 0; i < (is_real() ? 500 : 3); ++i) EXPECT_EQ(Enlarge(file, *gpu_), expected);
}

TEST_P(GpuFitTest, RunningOutOfMemoryFailsOneCallAndLeavesTheDeviceUsable) {
  const absl::Status status = Guarded(*gpu_, Device::Priority::kTraining, [&] {
    at::empty({int64_t{1} << 48}, Backend{Form::kFused, gpu_.get(), Device::Priority::kTraining}.memory());
    return absl::OkStatus();
  });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kResourceExhausted, "out of memory"));
  EXPECT_GT(Score(FitToFile(Paint(24, 16, 3), SmallFit("auto"), *gpu_)), 20);
}

using GpuDeathTest = GpuTest;
INSTANTIATE_TEST_SUITE_P(Cuda, GpuDeathTest, testing::Values("Cuda"));

TEST_P(GpuDeathTest, AnIllegalAccessEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // CUDA does not survive a plain fork.
  const auto write_to_null = [&] {
    const Backend backend{Form::kFused, gpu_.get(), Device::Priority::kTraining};
    backend.kernels().SelectThreshold({}, nullptr, nullptr);
    at::empty({1}, backend.memory()).item<float>();
    return absl::OkStatus();
  };
  EXPECT_EXIT(Guarded(*gpu_, Device::Priority::kTraining, write_to_null).IgnoreError(), testing::ExitedWithCode(70),
              "cannot be used again");
}

}  // namespace
}  // namespace inr
