// The fused Chain in float32 against plain LibTorch in float64.
#include "server/networks/chain.h"

#include <vector>

#include "absl/strings/str_cat.h"

#include "server/kernels/cpu/chain_program.h"
#include "tests/support/chain_problems.h"
#include "tests/support/instruction_sets.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using Kind = kernels::Activation::Kind;

class ChainTest : public OnEachInstructionSet, public ChainProblems {
 protected:
  ChainTest() : ChainProblems(TestBackend(Form::kFused), {.values = 2e-5, .gradients = 5e-5}) {}
};
INR_ON_EACH_INSTRUCTION_SET(ChainTest);

TEST_P(ChainTest, GridsAgree) {
  for (const auto interpolation : {v1::GridOptions::LINEAR, v1::GridOptions::B_SPLINE, v1::GridOptions::O_MOMS}) {
    for (int dimensions = 1; dimensions <= kernels::kMaxGridDimensions; ++dimensions) {
      for (const int table_size : {0, 61}) {
        SCOPED_TRACE(absl::StrCat("interpolation ", interpolation, ", ", dimensions, " axes, table ", table_size));
        const v1::GridOptions grid = Pyramid(interpolation, table_size == 0 ? 1 : 2, table_size);
        ExpectAgreement(Make(301, dimensions, {}, &grid));
      }
    }
  }
}

TEST_P(ChainTest, ActivationsAgree) {
  for (const kernels::Activation activation : AllActivations()) {
    SCOPED_TRACE(static_cast<int>(activation.kind));
    ExpectAgreement(Make(150, 2, {{38, activation}, {70, {}, false}, {66, activation}, {6, {}}}));
  }
}

TEST_P(ChainTest, WiredLayersAgree) {
  const v1::GridOptions grid = Pyramid(v1::GridOptions::B_SPLINE, 2, 0);
  for (const int width : {7, 35, 67}) {
    for (const std::vector<LayerSpec>& layers : WiredChains(width)) {
      SCOPED_TRACE(absl::StrCat(layers.size(), " layers of ", width));
      ExpectAgreement(Make(301, 2, layers));
      ExpectAgreement(Make(40, 2, layers, &grid));
    }
  }
}

TEST_P(ChainTest, WideLayersAgreeInEitherPrecision) {
  Backend half = TestBackend(Form::kFused);
  half.arithmetic = Arithmetic::kHalf;
  ChainProblems rounded(half, {.values = 2e-2, .gradients = 2e-2});
  const v1::GridOptions grid = Pyramid(v1::GridOptions::LINEAR, 4, 0);
  for (ChainProblems* problems : {static_cast<ChainProblems*>(this), &rounded}) {
    for (const int points : {1, 17, 33, 128, 4500}) {
      SCOPED_TRACE(points);
      problems->ExpectAgreement(Make(
          points, 2, {{65, {Kind::kSine, 2}}, {130, {Kind::kComplexGabor, 1, 0.7}}, {81, {Kind::kSine, 1}}, {3, {}}}));
    }
    problems->ExpectAgreement(Make(70, 33, {{129, {Kind::kSine, 1}}, {67, {}}}));
    problems->ExpectAgreement(Make(70, 2, {{400, {Kind::kSine, 1}}, {3, {}}}, &grid));
    for (const std::vector<LayerSpec>& layers : WiredChains(67)) problems->ExpectAgreement(Make(150, 2, layers));
    for (const kernels::Activation activation : AllActivations())
      problems->ExpectAgreement(Make(50, 2, {{66, activation}, {67, {}}, {3, {}}}));
  }
}

TEST_P(ChainTest, JacobiansAgree) {
  const auto expect_agreement = [](Problem problem) {
    problem.input = problem.input.clamp(0, 1);
    const int64_t points = problem.input.size(0), inputs = problem.input.size(1), outputs = problem.chain.outputs();
    const at::Tensor values = at::empty({points, outputs}), jacobian = at::empty({points, outputs, inputs});
    const KernelChain kernel(problem.chain, inputs);
    kernels::ChainProgram(kernel.get(), kernels::ChainProgram::Purpose::kAllGradients)
        .Differentiate(Elements(problem.input).data(), points, Elements(values).data(), Elements(jacobian).data());
    const Problem plain = problem.CopyAs(at::kDouble);
    for (int64_t output = 0; output < outputs; ++output) {
      const at::Tensor x = plain.input.detach().set_requires_grad(true);
      RunChain(plain.chain, x, TestBackend(Form::kPlain)).select(1, output).sum().backward();
      EXPECT_TRUE(Close(jacobian.select(1, output), x.grad(), 5e-5));
    }
  };
  for (const std::vector<LayerSpec>& layers : WiredChains(67)) expect_agreement(Make(150, 3, layers));
  for (const auto interpolation : {v1::GridOptions::LINEAR, v1::GridOptions::B_SPLINE, v1::GridOptions::O_MOMS}) {
    const v1::GridOptions grid = Pyramid(interpolation, 3, 200);
    for (const int axes : {1, 3}) {
      Problem problem = Make(150, axes, {{9, {Kind::kSine, 1}}, {2, {}}}, &grid);
      // Clamped points would lie on the vertices of some levels, where a slope jumps.
      problem.input = random_.Uniform({150, axes}, 0, 1);
      expect_agreement(problem);
    }
  }
}

TEST_P(ChainTest, EveryWidthAndCountAgrees) {
  for (int width = 1; width <= 35; ++width) {
    SCOPED_TRACE(width);
    ExpectAgreement(Make(width * 7 - 6, width, {{36 - width, {Kind::kSine, 1}}, {width, {}}}));
  }
}

TEST_P(ChainTest, SeveralPassesAgree) {
  const v1::GridOptions grid = Pyramid(v1::GridOptions::LINEAR, 3, 0);
  ExpectAgreement(Make(70'001, 2, {{8, {Kind::kSine, 1}}, {3, {}}}, &grid));
}

TEST_P(ChainTest, NoPointsGiveNoGradient) {
  const v1::GridOptions grid = Pyramid(v1::GridOptions::O_MOMS, 2, 0);
  ExpectAgreement(Make(0, 2, {{3, {}}}, &grid));
}

TEST_P(ChainTest, ShortcutReachesParametersBehindComputedWeights) {
  Problem direct = Make(40, 3, {{5, {Kind::kSine, 2}}, {2, {}}}).CopyAs(at::kFloat);
  Problem computed = direct.CopyAs(at::kFloat);
  const at::Tensor halves = (direct.chain.layers[0].weight / 2).t().contiguous().detach().set_requires_grad(true);
  computed.chain.layers[0].weight = (halves * 2).t();
  const at::Tensor target = random_.Uniform({40, 2}, -1, 1);
  for (const Problem& problem : {direct, computed})
    BackpropagateSquaredError(problem.chain, problem.input, target, 1, TestBackend(Form::kFused));
  EXPECT_TRUE(Close(halves.grad().t(), direct.chain.layers[0].weight.grad() * 2, 1e-6));
}

TEST_P(ChainTest, GradientsAreTheSameBitsOnAnyNumberOfThreads) {
  for (const bool in_row_order : {false, true}) {
    const v1::GridOptions grid = Pyramid(v1::GridOptions::O_MOMS, 3, 200);
    Problem problem = Make(60'000, 2, {{16, {Kind::kRelu}}, {64, {}}, {70, {}}, {3, {}}}, &grid);
    if (in_row_order) problem.input = problem.input.index_select(0, problem.input.select(1, 1).argsort());
    const at::Tensor target = random_.Uniform({60'000, 3}, -1, 1);
    std::vector<Problem> runs;
    for (const int threads : {1, 2, 13}) {
      ComputePool pool(threads);
      const Device device(pool);
      Problem& run = runs.emplace_back(problem.CopyAs(at::kFloat));
      BackpropagateSquaredError(run.chain, run.input, target, 1, {Form::kFused, &device, Device::Priority::kTraining});
      for (size_t i = 0; i < run.Leaves().size(); ++i) {
        EXPECT_TRUE(run.Leaves()[i]->grad().equal(runs[0].Leaves()[i]->grad())) << threads << " threads, leaf " << i;
      }
    }
  }
}

TEST(PlainChainTest, HasSecondDerivatives) {
  // A B-spline through the squares of its vertices' positions is x^2 plus a constant.
  v1::GridOptions options = Pyramid(v1::GridOptions::B_SPLINE, 4, 0);
  options.set_levels(1);
  const at::Tensor centres = (at::empty({23, 1}, at::kDouble).fill_(1).cumsum(0) - 0.5) / 23;
  const Chain chain{.grid = GridTables{GridLayout(options, {{23}, 1}), {centres.square()}}};
  const at::Tensor x = RandomTensors().Uniform({9, 1}, 0.2, 0.8).to(at::kDouble).set_requires_grad(true);
  RunChain(chain, x, TestBackend(Form::kPlain)).sum().backward({}, /*retain_graph=*/true, /*create_graph=*/true);
  const at::Tensor slope = std::exchange(x.mutable_grad(), {});
  EXPECT_TRUE(Close(slope, 2 * x, 1e-12));
  slope.sum().backward();
  EXPECT_TRUE(Close(x.grad(), x * 0 + 2, 1e-10));
}

}  // namespace
}  // namespace inr
