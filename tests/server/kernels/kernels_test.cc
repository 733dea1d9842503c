// Answers worked out by hand. tests/server/networks compares whole chains with LibTorch.
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

#include "gmock/gmock.h"

#include "server/base/array.h"
#include "server/kernels/cpu/chain_program.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/rescale.h"
#include "tests/support/instruction_sets.h"

namespace inr::kernels {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Kind = Activation::Kind;

class KernelTest : public OnEachInstructionSet {
 protected:
  ComputePool pool_{1};
  CpuKernels kernels_{{&pool_, ComputePool::Priority::kTraining}};
};
INR_ON_EACH_INSTRUCTION_SET(KernelTest);

TEST_P(KernelTest, ActivationsMatchKnownValues) {
  constexpr float kPi = std::numbers::pi_v<float>;
  constexpr struct {
    const char* name;
    Activation activation;
    float z, y, slope;
  } kCases[] = {
      {"identity", {}, -2, -2, 1},
      {"open ReLU", {Kind::kRelu}, 2, 2, 1},
      {"shut ReLU", {Kind::kRelu}, -2, 0, 0},
      {"sigmoid's centre", {Kind::kSigmoid}, 0, 0.5, 0.25},
      {"sigmoid of ln 3", {Kind::kSigmoid}, 1.0986123, 0.75, 0.1875},
      {"sigmoid's far left", {Kind::kSigmoid}, -500, 0, 0},
      {"sigmoid's far right", {Kind::kSigmoid}, 500, 1, 0},
      {"sine's crest", {Kind::kSine, 30}, kPi / 60, 1, 0},
      {"sine of minus thirty degrees", {Kind::kSine, 30}, -kPi / 180, -0.5, 25.98076},
      {"sine after a thousand turns", {Kind::kSine, 1}, 6283.5, 0.30952439, 0.95089150},
      {"swish of ln 3", {Kind::kSwish, 0, 1}, 1.0986123, 0.8239592, 0.9559898},
      {"square", {Kind::kSquare}, -3, 9, -6},
      {"exponential of ln 2", {Kind::kExponential}, std::numbers::ln2_v<float>, 2, 2},
      {"squared sine of thirty degrees", {Kind::kSquaredSine, 2}, kPi / 12, 0.25, std::numbers::sqrt3_v<float>},
      {"variable sine of sixty degrees", {Kind::kVariableSine, kPi / 6}, 1, 0.8660254, kPi / 4},
      {"variable sine in training", {Kind::kVariableSine, kPi / 6, 0, true}, -1, -0.8660254, kPi / 6},
      {"Gaussian at one width", {Kind::kGaussian, 0, 4}, 0.25, 0.36787944, -2.9430355},
      {"Gaussian's tail", {Kind::kGaussian, 0, 30}, 5, 0, 0},
  };
  for (const auto& c : kCases) {
    SCOPED_TRACE(c.name);
    const float one = 1;
    const Chain chain{
        .inputs = 1,
        .layers = {
            {.inputs = 1, .outputs = 1, .activation = c.activation, .wiring = {Wiring::kInput}, .weight = &one}}};
    float y = NAN;
    float slope = NAN;
    kernels_.ChainForward(chain, &c.z, 1, &y);
    kernels_.ChainBackward(chain, &c.z, 1, &one, &slope);
    EXPECT_NEAR(y, c.y, 1e-6);
    EXPECT_NEAR(slope, c.slope, 3e-5);
  }
}

TEST_P(KernelTest, ComplexGaborMatchesComplexArithmetic) {
  const float identity[] = {1, 0, 0, 1};
  const Chain chain{.inputs = 2,
                    .layers = {{.inputs = 2,
                                .outputs = 2,
                                .activation = {Kind::kComplexGabor, 5, 2},
                                .wiring = {Wiring::kInput},
                                .weight = identity}}};
  const std::complex<double> z(0.3, -0.1);
  const std::complex<double> expected = std::exp(std::complex<double>(0, 5) * z - std::norm(2.0 * z));
  const float input[] = {0.3, -0.1};
  float y[2];
  kernels_.ChainForward(chain, input, 1, y);
  EXPECT_THAT(y, ElementsAre(FloatNear(expected.real(), 1e-6), FloatNear(expected.imag(), 1e-6)));
}

std::vector<float> ReadLine(Interpolation interpolation, const std::vector<float>& table, const std::vector<float>& x) {
  const auto size = static_cast<int32_t>(table.size());
  const GridLevel level{
      .resolution = {size}, .row_length = size, .entries = size, .features = 1, .table = table.data()};
  std::vector<float> y(x.size());
  ChainProgram({.inputs = 1, .grid = Grid{1, interpolation, {level}}}, ChainProgram::Purpose::kForward)
      .Forward(x.data(), std::ssize(x), y.data());
  return y;
}

TEST_P(KernelTest, InterpolationKernelsHaveTheirPublishedValues) {
  // An impulse at vertex 4 of 8, read at distances 0, 1/2, 1, 3/2 and 2.
  const std::vector<float> impulse = {0, 0, 0, 0, 1, 0, 0, 0};
  const std::vector<float> x = {4.5 / 8, 5.0 / 8, 3.5 / 8, 3.0 / 8, 6.5 / 8};
  EXPECT_THAT(ReadLine(Interpolation::kLinear, impulse, x), Pointwise(FloatNear(1e-6), {1.0, 0.5, 0.0, 0.0, 0.0}));
  EXPECT_THAT(ReadLine(Interpolation::kBSpline, impulse, x),
              Pointwise(FloatNear(1e-6), {2.0 / 3, 23.0 / 48, 1.0 / 6, 1.0 / 48, 0.0}));
  EXPECT_THAT(ReadLine(Interpolation::kOMoms, impulse, x),
              Pointwise(FloatNear(1e-6), {13.0 / 21, 157.0 / 336, 4.0 / 21, 11.0 / 336, 0.0}));
}

TEST_P(KernelTest, GridsReadTheirEdgeForAnyCoordinateOutside) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_THAT(ReadLine(Interpolation::kLinear, {3, 0, 0, 7}, {0, -5, -kInfinity, NAN, 1, 1e30, kInfinity}),
              ElementsAre(3, 3, 3, 3, 7, 7, 7));
}

TEST_P(KernelTest, AdamMatchesItsDefinition) {
  constexpr int kCount = 37;
  std::vector<float> value(kCount, 1), gradient(kCount), mean(kCount), mean_square(kCount);
  std::vector<double> expected(kCount, 1), m(kCount), v(kCount);
  for (int step = 1; step <= 5; ++step) {
    for (int i = 0; i < kCount; ++i) {
      const double g = gradient[i] = std::sin(i * step + 1.0);
      m[i] = 0.9 * m[i] + 0.1 * g;
      v[i] = 0.99 * v[i] + 0.01 * g * g;
      expected[i] -= 0.1 * m[i] / (1 - std::pow(0.9, step)) / (std::sqrt(v[i] / (1 - std::pow(0.99, step))) + 1e-3);
    }
    const float root = std::sqrt(1 - std::pow(0.99, step));
    const AdamStep settings{.rate = static_cast<float>(0.1 * root / (1 - std::pow(0.9, step))),
                            .epsilon = 1e-3F * root,
                            .beta1 = 0.9,
                            .beta2 = 0.99};
    AdamHere({&settings, kCount, value.data(), gradient.data(), mean.data(), mean_square.data()}, /*threshold=*/9);
    EXPECT_THAT(value, Pointwise(FloatNear(1e-5), expected));
    EXPECT_THAT(gradient, Each(0));
  }
}

TEST_P(KernelTest, AdamShrinksPrunesAndKeepsZeros) {
  std::vector<float> value = {1, -1, 0.25, 0.05, 0}, gradient = {0, 0, 0, 0, 1}, mean(5), mean_square(5);
  AdamStep settings{.rate = 1,
                    .epsilon = 1e-8,
                    .beta1 = 0,
                    .beta2 = 0,
                    .shrinkage = 0.1,
                    .importance = 2,
                    .pruned = true,
                    .zeros_fixed = true};
  AdamHere({&settings, 5, value.data(), gradient.data(), mean.data(), mean_square.data()}, /*threshold=*/0.4);
  EXPECT_THAT(value, Pointwise(FloatNear(1e-6), {0.9, -0.9, 0.15, 0.0, 0.0}));

  // Now the test is of the value after the step, so a zero can grow back.
  settings.zeros_fixed = false;
  gradient[4] = 1;
  AdamHere({&settings, 5, value.data(), gradient.data(), mean.data(), mean_square.data()}, /*threshold=*/0.4);
  EXPECT_THAT(value, Pointwise(FloatNear(1e-6), {0.8, -0.8, 0.0, 0.0, -0.9}));
}

TEST_P(KernelTest, RescaleClampsAndFindsWhatIsNotFinite) {
  std::vector<float> values = {-1, 0.25, 3};
  EXPECT_TRUE(Rescale({.gain = 2, .bias = 0.25, .lowest = 0, .highest = 1}, values.data(), 3, values.data()));
  EXPECT_THAT(values, ElementsAre(0, 0.75, 1));
  for (const int at : {0, 20, 34}) {
    values.assign(35, 0);
    values[at] = at == 0 ? NAN : INFINITY;
    EXPECT_FALSE(Rescale({.lowest = 0, .highest = 1}, values.data(), 35, values.data())) << at;
  }
}

TEST_P(KernelTest, SamplingPairsCentresWithPixelsAndSeesEachOncePerEpoch) {
  constexpr int kWidth = 49, kHeight = 12, kBatch = kWidth * kHeight / 4;
  for (int channels = 1; channels <= 4; ++channels) {
    const Array pixels(v1::ELEMENT_TYPE_UINT16, {kHeight, kWidth, channels});
    std::iota(pixels.values<uint16_t>().begin(), pixels.values<uint16_t>().end(), 0);
    std::vector<int> visits(kWidth * kHeight);
    for (int64_t step = 4; step < 8; ++step) {
      std::vector<float> centres(2 * kBatch), targets(channels * kBatch);
      const PixelBatch batch{.pixels = pixels.bytes().data(),
                             .element_bytes = 2,
                             .width = kWidth,
                             .height = kHeight,
                             .channels = channels,
                             .size = kBatch,
                             .seed = 3,
                             .step = &step,
                             .gain = 2,
                             .bias = -1};
      SamplePixelsHere(batch, 0, 5, centres.data(), targets.data());
      SamplePixelsHere(batch, 5, kBatch - 5, &centres[2 * 5], &targets[channels * 5]);
      for (int i = 0; i < kBatch; ++i) {
        const int x = static_cast<int>(centres[2 * i] * kWidth);
        const int y = static_cast<int>(centres[2 * i + 1] * kHeight);
        ASSERT_NEAR(centres[2 * i] * kWidth, x + 0.5, 1e-5);
        ASSERT_NEAR(centres[2 * i + 1] * kHeight, y + 0.5, 1e-5);
        ++visits[y * kWidth + x];
        for (int c = 0; c < channels; ++c)
          ASSERT_EQ(targets[i * channels + c], 2 * ((y * kWidth + x) * channels + c) - 1);
      }
    }
    EXPECT_THAT(visits, Each(1));
  }
}

}  // namespace
}  // namespace inr::kernels
