#include "server/render/rays.h"

#include <cmath>

#include "ATen/ops/ones.h"
#include "ATen/ops/tensor.h"
#include "gmock/gmock.h"

#include "server/tensors/parameters.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using ::testing::ElementsAre;

// Right through the cube, past it, from its centre outwards, and away from it.
RaySamples FourRays() {
  return March(at::tensor({-1.0F, 0.5F, 0.5F, -1.0F, 2.0F, 0.5F, 0.5F, 0.5F, 0.5F, 2.0F, 0.5F, 0.5F}).view({4, 3}),
               at::tensor({1.0F, 0.0F, 0.0F, 1.0F, 0.0F, 0.0F, 0.0F, 0.0F, -1.0F, 1.0F, 0.0F, 0.0F}).view({4, 3}), 0.3);
}

TEST(MarchTest, SamplesOnlyInsideTheCube) {
  const RaySamples samples = FourRays();
  EXPECT_THAT(Elements<int64_t>(samples.first), ElementsAre(0, 4, 4, 6, 6));
  EXPECT_THAT(Elements<int64_t>(samples.ray), ElementsAre(0, 0, 0, 0, 2, 2));
  EXPECT_THAT(Elements(samples.length), testing::Each(0.25));
  EXPECT_TRUE(Close(samples.position.select(1, 0), at::tensor({0.125, 0.375, 0.625, 0.875, 0.5, 0.5}), 1e-6));
  EXPECT_TRUE(Close(samples.position.select(1, 2), at::tensor({0.5, 0.5, 0.5, 0.5, 0.375, 0.125}), 1e-6));
}

TEST(CompositeTest, UniformFogFollowsBeersLaw) {
  for (const Form form : {Form::kFused, Form::kPlain}) {
    const at::Tensor opacity = Composite(FourRays(), at::ones({6}) * 3, at::ones({6, 1}), TestBackend(form));
    EXPECT_TRUE(Close(opacity.view({4}), at::tensor({1 - std::exp(-3.0), 0.0, 1 - std::exp(-1.5), 0.0}), 1e-6));
  }
}

TEST(CompositeTest, FusedAgreesWithPlainInFloat64) {
  RandomTensors random;
  const at::Tensor directions = random.Uniform({700, 3}, -1, 1);
  const RaySamples samples = March(random.Uniform({700, 3}, -0.5, 1.5), directions / directions.norm(2, 1, true), 0.05);
  const int64_t count = samples.ray.numel();
  const at::Tensor density = random.Uniform({count}, 0, 9);
  const at::Tensor values = random.Uniform({count, 3}, 0, 1);
  const at::Tensor weights = random.Uniform({700, 3}, -1, 1);
  const auto run = [&](Form form, at::ScalarType type) {
    const at::Tensor d = density.to(type).clone().set_requires_grad(true);
    const at::Tensor v = values.to(type).clone().set_requires_grad(true);
    const at::Tensor blended = Composite(samples, d, v, TestBackend(form));
    (blended * weights).sum().backward();
    return std::vector{blended, d.grad(), v.grad()};
  };
  const std::vector<at::Tensor> fused = run(Form::kFused, at::kFloat);
  const std::vector<at::Tensor> plain = run(Form::kPlain, at::kDouble);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Close(fused[i], plain[i], 1e-5)) << i;
}

}  // namespace
}  // namespace inr
