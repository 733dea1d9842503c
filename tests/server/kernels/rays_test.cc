// The operations on rays, called directly, against answers that are found another way.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "gmock/gmock.h"

#include "server/kernels/rays/work.h"

namespace inr::kernels {
namespace {

Space UnitSpace(Space::Kind kind) { return {kind, {}, 1, {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}, {1, 1, 1}, 0}; }

// One ray from 1 to 3, in equal intervals.
struct OneRay {
  explicit OneRay(const std::vector<float>& densities, float least_weight = 0, uint32_t key = 0) {
    first[1] = static_cast<int32_t>(densities.size());
    ray.key = key;
    const float length = 2.0F / first[1];
    for (int i = 0; i < first[1]; ++i) samples.push_back({0, 1 + i * length, 1 + (i + 1) * length, length});
    StartRays{&ray, least_weight, &state, &kept}(0);
    std::vector<float> raw(densities.size());
    std::ranges::transform(densities, raw.begin(), [](float density) { return std::log(density); });
    Absorb{ragged(), raw.data(), 1, {DensityRule::Kind::kExponential, 1}, least_weight, &state, &kept}(0);
  }
  Ragged ragged() { return {first, 1, first[1], samples.data()}; }

  Ray ray = {.direction = {0, 0, 1}, .view = {0, 0, 1}, .near = 1, .far = 3, .knee = 2};
  int32_t first[2] = {};
  std::vector<Sample> samples;
  RayState state{};
  int32_t kept = 0;
};

TEST(AbsorbTest, WeightsFollowBeersLaw) {
  const OneRay one({0, 2 * std::numbers::ln2_v<float>, 0.01, 2 * std::log(4.0F)});
  EXPECT_EQ(one.kept, 3);
  EXPECT_FLOAT_EQ(one.samples[1].weight, 0.5);
  EXPECT_NEAR(one.samples[2].weight, 0.5 * (1 - std::exp(-0.005)), 1e-8);
  EXPECT_NEAR(one.samples[3].weight, 0.375 * std::exp(-0.005), 1e-7);
  EXPECT_NEAR(one.state.opacity, 1 - 0.125 * std::exp(-0.005), 1e-6);
}

TEST(AbsorbTest, ARayEndsOpaqueAndFaintSamplesAreMergedWithoutBias) {
  const OneRay wall({0.1, 20, 20, 20}, 0.01);
  EXPECT_EQ(wall.kept, 2);
  EXPECT_FLOAT_EQ(wall.state.opacity, 1);

  const double expected = 1 - std::exp(-0.054);
  double sum = 0;
  for (uint32_t key = 1; key <= 2000; ++key) {
    const OneRay fog(std::vector<float>(200, 0.027), 0.01, key);
    ASSERT_LE(fog.kept, 6);
    ASSERT_NEAR(fog.state.opacity, expected, 0.01);
    sum += fog.state.opacity;
  }
  EXPECT_NEAR(sum / 2000, expected, 4e-4);
}

// Of `loss`, by the logarithm of each density.
template <typename Loss>
void ExpectGradients(std::vector<float> densities, const std::vector<float>& gradients, const Loss& loss) {
  for (size_t i = 0; i < densities.size(); ++i) {
    densities[i] += 0.01F;
    const double above = loss(OneRay(densities));
    densities[i] -= 0.02F;
    const double expected = (above - loss(OneRay(densities))) / 0.02;
    densities[i] += 0.01F;
    EXPECT_NEAR(gradients[i] / densities[i], expected, 0.005 * std::abs(expected) + 2e-5) << i;
  }
}

TEST(CompareColoursTest, GradientsAreThoseOfEachLossAndOfTheDistortion) {
  using enum CompareColours::Loss;
  const std::vector<float> densities = {0.3, 2, 0.5, 1, 3};
  const std::vector<Vec3> raw = {{1, -2, 0}, {0.5, 0, 3}, {-1, 1, 1}, {2, 2, -2}, {0, -0.5, 0.2}};
  const Target target = {{0.55, 0.9, 0.1}, {0.2, 0.4, 1}, 1, 1};
  for (const CompareColours::Loss kind : {kSquared, kHuber, kCharbonnier}) {
    const auto loss = [&](const OneRay& one, const std::vector<Vec3>& colours) {
      Vec3 error = target.background * (1 - one.state.opacity) - target.colour;
      double sum = 0;
      for (size_t i = 0; i < colours.size(); ++i) {
        const Sample& a = one.samples[i];
        error = error + ColourOf(colours[i]) * a.weight;
        sum += 0.3 * a.weight * std::max(1 - a.middle() / 2.5, 0.0);
        sum += 0.7 * a.weight * a.weight * (one.ray.ShareAt(a.end) - one.ray.ShareAt(a.start)) / 3;
        for (const Sample& b : one.samples)
          sum += 0.7 * a.weight * b.weight * std::abs(one.ray.ShareAt(a.middle()) - one.ray.ShareAt(b.middle()));
      }
      for (const double e : {error.x, error.y, error.z})
        sum += (kind == kCharbonnier                  ? std::sqrt(e * e + 1e-6)
                : kind == kHuber && std::abs(e) > 0.1 ? 0.2 * std::abs(e) - 0.01
                                                      : e * e) /
               3;
      return sum;
    };
    OneRay one(densities);
    std::vector<Vec3> colours = raw;
    std::vector<float> gradients(densities.size());
    const int32_t live = 1;
    Point2 error{};
    const Annealing annealing = {.clearing = 0.3};
    CompareColours{.rays = &one.ray,
                   .states = &one.state,
                   .targets = &target,
                   .live = &live,
                   .kept = one.ragged(),
                   .colours = colours.data(),
                   .loss = kind,
                   .weight = 1,
                   .distortion = 0.7,
                   .annealing = &annealing,
                   .subject = 2.5,
                   .density_gradients = gradients.data(),
                   .errors = &error}(0);
    ExpectGradients(densities, gradients, [&](const OneRay& moved) { return loss(moved, raw); });
    std::vector<Vec3> moved = raw;
    moved[1].y += 0.01F;
    EXPECT_NEAR(colours[1].y, (loss(one, moved) - loss(one, raw)) / 0.01, 0.02 * std::abs(colours[1].y));
  }
}

TEST(CompareProposalTest, GradientsAreThoseOfTheBlurredBound) {
  constexpr float kBlur = 0.08;
  OneRay last({0.1, 0.1, 6, 0.2, 0.1, 4, 0.1});
  const auto loss = [&](const OneRay& proposal) {
    double sum = 0;
    for (const Sample& own : proposal.samples) {
      double wanted = 0;
      for (const Sample& sample : last.samples) {
        for (int along = 0; along < 200; ++along) {
          const double at =
              std::lerp(last.ray.ShareAt(sample.start), last.ray.ShareAt(sample.end), (along + 0.5) / 200);
          const double overlap = std::min<double>(at + kBlur, last.ray.ShareAt(own.end)) -
                                 std::max<double>(at - kBlur, last.ray.ShareAt(own.start));
          wanted += sample.weight * std::max(overlap, 0.0) / (400 * kBlur);
        }
      }
      sum += std::pow(std::max(wanted - own.weight, 0.0), 2) / (own.weight + 1e-5);
    }
    return sum;
  };
  const std::vector<float> densities = {1, 0.4, 0.5, 0.3};
  OneRay proposal(densities);
  std::vector<float> gradients(densities.size());
  const int32_t live = 1;
  CompareProposal{&last.ray, &live, last.ragged(), proposal.ragged(), kBlur, 1, gradients.data()}(0);
  ASSERT_GT(loss(proposal), 0.1);
  ExpectGradients(densities, gradients, loss);
}

TEST(CutRaysTest, NewEdgesGatherWhereTheWeightIs) {
  OneRay earlier({0, 0, 0, 0, 0, 50, 0, 0});
  for (const bool keeps_edges : {false, true}) {
    std::vector<float> edges(25);
    int32_t count = 0;
    CutRays{&earlier.ray, 24, earlier.ragged(), keeps_edges, 1e-5, nullptr, edges.data(), &count}(0);
    EXPECT_EQ(count, 24);
    EXPECT_TRUE(std::ranges::is_sorted(edges));
    // Widening leaves half of the weight in its own interval.
    EXPECT_EQ(std::ranges::count_if(edges, [](float edge) { return edge > 2.25 && edge < 2.5; }),
              keeps_edges ? 16 : 13);
    EXPECT_EQ(edges.front() == 1 && edges.back() == 3, keeps_edges);
  }
}

class MarchTest : public testing::TestWithParam<Space::Kind> {
 protected:
  static constexpr int kBricks = 12;
  static constexpr float kStep = 1.0F / 200;

  MarchTest() {
    for (uint64_t& brick : cells_) brick = random_() % 25 == 0 ? random_() | random_() : 0;
    std::vector<uint8_t> between(cells_.size());
    for (int32_t i = 0; i < std::ssize(cells_); ++i)
      MeasureClearance{kBricks, 1, cells_.data(), nullptr, clearance_.data()}(i);
    for (int32_t i = 0; i < std::ssize(cells_); ++i)
      MeasureClearance{kBricks, kBricks, nullptr, clearance_.data(), between.data()}(i);
    for (int32_t i = 0; i < std::ssize(cells_); ++i)
      MeasureClearance{kBricks, kBricks * kBricks, nullptr, between.data(), clearance_.data()}(i);
  }

  std::vector<float> Follow(const Ray& ray, int32_t quota) const {
    std::vector<float> all, round(2 * static_cast<size_t>(quota));
    RayState state{};
    int32_t count = 0;
    StartRays{&ray, 0, &state, &count}(0);
    do {
      March{space_, occupancy_, kStep, nullptr, &ray, &state, {round.data(), quota, true}, &count}(0);
      all.insert(all.end(), round.begin(), round.begin() + 2L * count);
    } while (count > 0);
    return all;
  }

  Space space_ = UnitSpace(GetParam());
  std::mt19937_64 random_{5};  // NOLINT(bugprone-random-generator-seed): the test repeats.
  std::vector<uint64_t> cells_ = std::vector<uint64_t>(size_t{kBricks} * kBricks * kBricks);
  std::vector<uint8_t> clearance_ = std::vector<uint8_t>(cells_.size());
  Occupancy occupancy_ = {kBricks, cells_.data(), clearance_.data()};
};
INSTANTIATE_TEST_SUITE_P(, MarchTest,
                         testing::Values(Space::Kind::kBounded, Space::Kind::kUnbounded, Space::Kind::kForwardFacing));

TEST_P(MarchTest, SkippingLosesNoOccupiedLengthAndRoundsChangeNothing) {
  std::uniform_real_distribution<double> uniform(-1, 1);
  const auto around = [&](Vec3d centre, double reach) {
    return centre + Vec3d{uniform(random_), uniform(random_), uniform(random_)} * reach;
  };
  const Vec3d focus = GetParam() == Space::Kind::kForwardFacing ? Vec3d{0, 0, 2} : Vec3d{0.5, 0.5, 0.5};
  double marched = 0, expected = 0;
  for (uint32_t i = 1; i <= 1500; ++i) {
    const Vec3d origin = around({}, i % 5 == 0 ? 6 : i % 5 == 1 ? 150 : 1);
    const Ray ray = RayFrom(space_, origin, Normalized(around(focus, 0.5) - origin).As<float>(), 0, i);
    const std::vector<float> intervals = Follow(ray, 1000);
    ASSERT_EQ(Follow(ray, 3), intervals);
    const auto warped = [&](float distance) { return space_.Warp(ray.At(distance), ray.direction).position; };
    for (size_t k = 0; k < intervals.size(); k += 2) marched += Length(warped(intervals[k + 1]) - warped(intervals[k]));
    for (float distance = ray.near; distance < ray.far;) {
      const Warped here = space_.Warp(ray.At(distance), ray.direction);
      const float stride =
          std::min(kStep / 4 / space_.Speed(here.velocity), 0.02F * std::max(Length(ray.At(distance)), 1.0F));
      if (occupancy_.holds(occupancy_.CellAt(here.position))) expected += stride * space_.Speed(here.velocity);
      distance += stride;
    }
  }
  EXPECT_GT(expected, 15);
  // Long strides near infinity reach into empty cells.
  EXPECT_THAT(marched / expected, testing::AllOf(testing::Gt(0.98), testing::Lt(1.06)));
}

TEST(FootprintTest, GaussiansAndHexagonsHaveTheMomentsOfTheFrustum) {
  const Space space = UnitSpace(Space::Kind::kBounded);
  const Ray ray = {.direction = {0, 0, 1}, .view = {0, 0, 1}, .radius = 0.1, .key = 9};
  const Sample sample = {.start = 1, .end = 2};
  // Its volume grows with the square of the distance, and a disc's variance is a quarter of its radius squared.
  const auto moment = [](int power) { return (std::pow(2, power + 3) - 1) / (power + 3) / (7.0 / 3); };
  const double along = moment(2) - moment(1) * moment(1), across = 0.01 * moment(2) / 4;

  Vec3 mean{}, variance{};
  FitGaussians{space, &ray, &sample, nullptr, &mean, &variance}(0);
  EXPECT_NEAR(mean.z, moment(1), 1e-6);
  EXPECT_NEAR(variance.z, along, 1e-6);
  EXPECT_NEAR(variance.x, across, 1e-7);

  Vec3 points[kHexagon];
  float deviations[kHexagon];
  PlaceHexagons{space, &ray, &sample, nullptr, 1, points, deviations}(0);
  Vec3 sum{}, squares{};
  for (const Vec3& point : points) {
    sum = sum + point;
    squares = squares + (point - mean) * (point - mean);
  }
  EXPECT_NEAR(sum.z / kHexagon, moment(1), 1e-5);
  EXPECT_NEAR(squares.z / kHexagon, along, 1e-5);
  EXPECT_NEAR((squares.x + squares.y) / kHexagon, 2 * across, 1e-6);
}

TEST(FootprintTest, HarmonicsAreOrthonormal) {
  constexpr int kPoints = 4000;
  double products[16][16] = {};
  for (int i = 0; i < kPoints; ++i) {
    const double z = 1 - (2 * i + 1.0) / kPoints, across = std::sqrt(1 - z * z), turn = i * 2.399963;
    const Ray ray = {.view = Vec3d{across * std::cos(turn), across * std::sin(turn), z}.As<float>()};
    float y[16];
    EncodeDirections{.harmonics = true, .bands = 4, .rays = &ray, .encoded = y}(0);
    for (int k = 0; k < 256; ++k) products[k / 16][k % 16] += y[k / 16] * y[k % 16] * 4 * std::numbers::pi / kPoints;
  }
  for (int k = 0; k < 256; ++k) EXPECT_NEAR(products[k / 16][k % 16], k / 16 == k % 16 ? 1 : 0, 1e-3) << k;
}

}  // namespace
}  // namespace inr::kernels
