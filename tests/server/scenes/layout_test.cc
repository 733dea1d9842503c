#include "server/scenes/layout.h"

#include <bit>
#include <cstring>
#include <numbers>
#include <optional>
#include <random>

#include "gtest/gtest.h"

#include "server/scenes/space.h"
#include "tests/server/scenes/cameras.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using testing::ElementsAre;
using Layout = v1::SceneLayout;
using Cameras = std::vector<v1::Camera>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

struct Sphere {
  Vec3d centre;
  double radius;
  uint8_t alpha = 255;
};

// The second is about a pixel across and all but invisible. Together they span kLower to kUpper.
constexpr Sphere kSpheres[] = {{{0, 0, 0}, 0.5}, {{0.9, 0.1, 0.2}, 0.04, 1}, {{0, -0.6, 0.4}, 0.3}};
constexpr Vec3d kLower = {-0.5, -0.9, -0.5};
constexpr Vec3d kUpper = {0.94, 0.5, 0.7};

enum class Behind : uint8_t { kNothing, kGreen, kClutter };

Signal Photograph(const Cameras& cameras, Behind behind) {
  Signal scene;
  std::vector<uint8_t> rgba;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const v1::Camera& given : cameras) {
    *scene.domain.mutable_scene()->add_views()->mutable_camera() = given;
    const kernels::Camera camera = KernelCamera(given);
    for (int i = 0; i < camera.width * camera.height; ++i) {
      const auto [row, column] = std::div(i, camera.width);
      const Vec3d ray =
          (camera.to_world * camera.Through(static_cast<float>(column) + 0.5F, static_cast<float>(row) + 0.5F))
              .As<double>();
      uint8_t alpha = 0;
      for (const Sphere& sphere : kSpheres) {
        const Vec3d to = sphere.centre - camera.position;
        if (Dot(to, ray) > 0 && Length(Cross(to, ray)) < sphere.radius) alpha = std::max(alpha, sphere.alpha);
      }
      const uint8_t red = alpha > 0 ? 200 : behind == Behind::kClutter ? random() % 256 : 0;
      rgba.insert(rgba.end(), {red, 255, 0, behind == Behind::kNothing ? alpha : uint8_t{255}});
    }
  }
  const Array pixels(v1::ELEMENT_TYPE_UINT8, {std::ssize(rgba) / 4, 4});
  std::ranges::copy(rgba, pixels.values<uint8_t>().begin());
  scene.arrays.emplace(Signal::kPixels, pixels);
  scene.domain.set_has_alpha(behind == Behind::kNothing);
  return scene;
}

void AddFloats(Signal& scene, std::string_view name, int64_t width, const std::vector<float>& values) {
  const Array array(v1::ELEMENT_TYPE_FLOAT32, {std::ssize(values) / width, width});
  std::ranges::copy(values, array.values<float>().begin());
  scene.arrays.emplace(name, array);
}

Cameras Round() { return Dome(24, 96, 80, 120); }

// A 4 x 3 grid, one unit wide, that faces a point 5 along y.
Cameras Patch() {
  Cameras cameras;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 4; ++column)
      cameras.push_back(LookingAt({column / 3.0 - 0.5, -5, (row - 1) / 3.0}, {}, 40, 30, 36));
  }
  return cameras;
}

Cameras Outward() {
  Cameras cameras;
  for (int i = 0; i < 16; ++i) {
    const Vec3d out = {std::cos(i * std::numbers::pi / 8), std::sin(i * std::numbers::pi / 8), 0};
    cameras.push_back(LookingAt(out * 1.5, out * 2, 24, 24, 20));
  }
  return cameras;
}

class LayoutTest : public testing::Test {
 protected:
  absl::StatusOr<Layout> Estimate(const Signal& scene, const v1::FitOptions& options = {}) {
    return EstimateLayout(scene, options, compute_);
  }

  void Carve(const Signal& scene, const Layout& layout, int bricks) {
    space_ = SpaceOf(layout);
    bricks_ = bricks;
    words_ = PossibleCells(scene, layout, bricks, compute_);
  }

  bool IsPossible(Vec3d world) const {
    const auto [x, y, z] =
        (space_.Warp(space_.Local(world), {}).position * (4.0F * static_cast<float>(bricks_))).As<int>();
    return (words_.at((z / 4 * bricks_ + y / 4) * bricks_ + x / 4) >> (z % 4 * 16 + y % 4 * 4 + x % 4) & 1) != 0;
  }

  double PossibleShare() const {
    double count = 0;
    for (const uint64_t word : words_) count += std::popcount(word);
    return count / (64.0 * std::ssize(words_));
  }

  Vec3d RandomDirection() {
    std::normal_distribution<double> normal;
    return Normalized(Vec3d{normal(random_), normal(random_), normal(random_)});
  }

  void ExpectSpheresAreKept() {
    for (const Sphere& sphere : kSpheres) {
      for (int i = 0; i < 2000; ++i) ASSERT_TRUE(IsPossible(sphere.centre + RandomDirection() * sphere.radius));
    }
  }

  // Calls `visit` with points on rays through all of each picture, its corners too.
  static void ForRays(const Cameras& cameras, double distance, const std::function<void(Vec3d)>& visit) {
    for (const v1::Camera& given : cameras) {
      const kernels::Camera camera = KernelCamera(given);
      for (int y = 0; y <= camera.height; y += 2) {
        for (int x = 0; x <= camera.width; x += 2) {
          const Vec3 ray = camera.to_world * camera.Through(static_cast<float>(x), static_cast<float>(y));
          visit(camera.position + ray.As<double>() * distance);
        }
      }
    }
  }

  ComputePool pool_{2};
  Compute compute_{&pool_, ComputePool::Priority::kTraining};
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  kernels::Space space_;
  int bricks_ = 0;
  std::vector<uint64_t> words_;
};

void ExpectBoxRoundSpheres(const Layout& layout, double slack) {
  EXPECT_EQ(layout.space(), Layout::BOUNDED);
  EXPECT_THAT(Numbers(VectorOf(layout.lower())), IsNear(kLower + -slack / 2, slack / 2));
  EXPECT_THAT(Numbers(VectorOf(layout.upper())), IsNear(kUpper + slack / 2, slack / 2));
}

TEST_F(LayoutTest, AlphaGivesATightBox) {
  const Layout layout = Must(Estimate(Photograph(Round(), Behind::kNothing)));
  ExpectBoxRoundSpheres(layout, 0.15);
  EXPECT_THAT(Numbers(VectorOf(layout.up())), IsNear({0, 0, 1}, 0.01));
  EXPECT_THAT(Numbers(VectorOf(layout.focus())), IsNear({}, 1e-3));
  EXPECT_THAT(layout.background(), ElementsAre(1, 1, 1));
  EXPECT_EQ(layout.near(), 0);
}

TEST_F(LayoutTest, AFewViewsOfAllOfAnObjectAreEnough) {
  ExpectBoxRoundSpheres(Must(Estimate(Photograph(Dome(4, 96, 80, 120), Behind::kNothing))), 0.5);
}

TEST_F(LayoutTest, APlainColourIsTheBackgroundButCarvesNoCell) {
  const Signal scene = Photograph(Round(), Behind::kGreen);
  const Layout layout = Must(Estimate(scene));
  ExpectBoxRoundSpheres(layout, 0.22);
  EXPECT_THAT(layout.background(), ElementsAre(0, 1, 0));
  Carve(scene, layout, 4);
  EXPECT_EQ(PossibleShare(), 1);
}

TEST_F(LayoutTest, CarvingKeepsAllContentThroughAnyLensInAnySpace) {
  for (const int lens : {0, 1, 2}) {
    Cameras cameras = Round();
    for (v1::Camera& camera : cameras) {
      if (lens > 0) camera.add_radial(-0.2);
      if (lens > 1) camera.set_lens(v1::Camera::FISHEYE);
    }
    const Signal scene = Photograph(cameras, Behind::kNothing);
    for (const auto space : {Layout::BOUNDED, Layout::UNBOUNDED}) {
      SCOPED_TRACE(testing::Message() << "lens " << lens << ", space " << space);
      v1::FitOptions options;
      options.mutable_radiance()->set_space(space);
      // Puts the spheres' edges in the contracted shell.
      options.mutable_radiance()->set_bounds_scale(space == Layout::BOUNDED ? 1 : 0.2);
      Carve(scene, Must(Estimate(scene, options)), 13);
      ExpectSpheresAreKept();
      EXPECT_FALSE(IsPossible({0.7, -0.7, -0.3}));
      EXPECT_LT(PossibleShare(), 0.45);
    }
  }
}

TEST_F(LayoutTest, MaskedBlankAndHeldOutViewsCarveNothing) {
  Signal scene = Photograph(Round(), Behind::kNothing);
  constexpr ptrdiff_t kPixels = 96L * 80;
  const Array mask(v1::ELEMENT_TYPE_UINT8, {24 * kPixels});
  scene.arrays.emplace(Signal::kMask, mask);
  uint8_t* rgba = scene.arrays.find(Signal::kPixels)->second.values<uint8_t>().data();
  std::ranges::fill(mask.values<uint8_t>(), 1);
  // View 0 is blank. The upper halves of the next two are too, but one is masked there and the other held out.
  std::fill_n(rgba, 6 * kPixels, 0);
  std::fill_n(&mask.values<uint8_t>()[kPixels], kPixels / 2, 0);
  std::fill_n(rgba + 8 * kPixels, 2 * kPixels, 0);
  scene.domain.mutable_scene()->mutable_views(2)->set_held_out(true);
  const Layout layout = Must(Estimate(scene));
  ExpectBoxRoundSpheres(layout, 0.2);
  Carve(scene, layout, 8);
  ExpectSpheresAreKept();
}

TEST_F(LayoutTest, FollowsTheCallersScaleAndOrigin) {
  constexpr Vec3d kOrigin = {1e6, -2e6, 3e5};
  for (const Signal& scene : {Photograph(Round(), Behind::kNothing), Photograph(Round(), Behind::kClutter),
                              Photograph(Patch(), Behind::kClutter), Photograph(Outward(), Behind::kClutter)}) {
    const Layout layout = Must(Estimate(scene));
    Carve(scene, layout, 4);
    const double share = PossibleShare();
    for (const double scale : {1e-3, 1e4}) {
      Signal moved = scene;
      for (v1::Scene::View& view : *moved.domain.mutable_scene()->mutable_views()) {
        auto& matrix = *view.mutable_camera()->mutable_camera_to_world();
        for (int row = 0; row < 3; ++row) matrix[4 * row + 3] = matrix[4 * row + 3] * scale + kOrigin[row];
      }
      const Layout other = Must(Estimate(moved));
      EXPECT_EQ(other.space(), layout.space());
      EXPECT_THAT(Numbers((VectorOf(other.lower()) - kOrigin) * (1 / scale)), IsNear(VectorOf(layout.lower()), 0.02));
      EXPECT_THAT(Numbers((VectorOf(other.upper()) - kOrigin) * (1 / scale)), IsNear(VectorOf(layout.upper()), 0.02));
      EXPECT_NEAR(other.near() / scale, layout.near(), 1e-3);
      Carve(moved, other, 4);
      EXPECT_NEAR(PossibleShare(), share, 0.01);
    }
  }
}

TEST_F(LayoutTest, UpAndTheSpaceTurnWithTheCameras) {
  const kernels::Matrix<double> turn = {{{0.36, 0.48, -0.8}, {-0.8, 0.6, 0}, {0.48, 0.64, 0.6}}};
  for (Signal scene : {Photograph(Round(), Behind::kNothing), Photograph(Patch(), Behind::kClutter)}) {
    const Layout layout = Must(Estimate(scene));
    for (v1::Scene::View& view : *scene.domain.mutable_scene()->mutable_views()) {
      auto& m = *view.mutable_camera()->mutable_camera_to_world();
      for (int i = 0; i < 4; ++i) {
        const Vec3d column = turn * Vec3d{m[i], m[4 + i], m[8 + i]};
        for (int row = 0; row < 3; ++row) m[4 * row + i] = column[row];
      }
    }
    const Layout turned = Must(Estimate(scene));
    EXPECT_EQ(turned.space(), layout.space());
    EXPECT_THAT(Numbers(VectorOf(turned.up())), IsNear(turn * VectorOf(layout.up()), 1e-4));
    EXPECT_NEAR(turned.near(), layout.near(), 1e-3);
  }
}

TEST_F(LayoutTest, ACaptureAllRoundIsUnbounded) {
  Signal scene = Photograph(Round(), Behind::kClutter);
  Layout layout = Must(Estimate(scene));
  EXPECT_EQ(layout.space(), Layout::UNBOUNDED);
  EXPECT_THAT(Numbers(VectorOf(layout.upper())), IsNear({2, 2, 2}, 1e-3));
  EXPECT_NEAR(layout.near(), 1, 1e-3);

  Carve(scene, layout, 8);
  for (const double distance : {2.01, 4.0, 9.0, 500.0})
    ForRays(Round(), distance, [&](Vec3d point) { ASSERT_TRUE(IsPossible(point)) << distance; });
  EXPECT_EQ(words_.front(), 0);
  EXPECT_FALSE(IsPossible({0, 0, 30}));

  std::vector<float> points = {3e4, 0, 0};
  for (int i = 0; i < 500; ++i) {
    for (const double x : Numbers(RandomDirection() * 1.5)) points.push_back(static_cast<float>(x));
  }
  AddFloats(scene, Signal::kPoints, 3, points);
  layout = Must(Estimate(scene));
  EXPECT_THAT(Numbers(VectorOf(layout.upper())), IsNear({1.5, 1.5, 1.5}, 1e-3));
  EXPECT_NEAR(layout.near(), 2.5 / 2, 0.02);
}

TEST_F(LayoutTest, ARoomHoldsItsCameras) {
  const Layout layout = Must(Estimate(Photograph(Outward(), Behind::kClutter)));
  EXPECT_EQ(layout.space(), Layout::UNBOUNDED);
  EXPECT_THAT(Numbers(VectorOf(layout.upper())), IsNear({3, 3, 3}, 1e-3));
}

TEST_F(LayoutTest, AFrustumHoldsEveryRayBeyondNear) {
  Signal scene = Photograph(Patch(), Behind::kClutter);
  for (const bool with_depths : {false, true}) {
    std::vector<float> ranges;
    for (int i = 0; i < 12; ++i) ranges.insert(ranges.end(), {4, 40});
    if (with_depths) AddFloats(scene, Signal::kDepthRanges, 2, ranges);
    const Layout layout = Must(Estimate(scene));
    ASSERT_EQ(layout.space(), Layout::FORWARD_FACING);
    EXPECT_NEAR(layout.near(), with_depths ? 3.4 : 2.04, 0.05);
    Carve(scene, layout, 8);
    double widest = 0;
    for (const double distance : {layout.near(), 5.0, 1000.0}) {
      ForRays(Patch(), distance, [&](Vec3d point) {
        const Vec3 position = space_.Warp(space_.Local(point), {}).position;
        ASSERT_THAT(Numbers(position), IsNear({0.5, 0.5, 0.5}, 0.5));
        ASSERT_TRUE(distance < 5 || IsPossible(point));
        widest = std::max<double>(widest, position.x);
      });
    }
    EXPECT_GT(widest, 0.98);
    EXPECT_LT(PossibleShare(), 0.95);
  }
}

TEST_F(LayoutTest, OneViewOrOnePlaceStillHasALayout) {
  const v1::Camera camera = Round().front();
  for (const Behind behind : {Behind::kNothing, Behind::kGreen, Behind::kClutter}) {
    EXPECT_THAT(Estimate(Photograph({camera}, behind)), IsOk());
    EXPECT_THAT(Estimate(Photograph({camera, camera, Resized(camera, 1, 1)}, behind)), IsOk());
  }
}

TEST_F(LayoutTest, OptionsApply) {
  const Signal scene = Photograph(Round(), Behind::kClutter);
  v1::FitOptions options;
  options.mutable_radiance()->set_bounds_scale(2);
  EXPECT_THAT(Numbers(VectorOf(Must(Estimate(scene, options)).lower())), IsNear({-4, -4, -4}, 1e-2));
  options.mutable_radiance()->set_space(Layout::BOUNDED);
  for (const double x : {1, 1, 1, 2, 3, 4}) options.add_bounds(x);
  const Layout layout = Must(Estimate(scene, options));
  EXPECT_EQ(layout.space(), Layout::BOUNDED);
  EXPECT_THAT(layout.upper(), ElementsAre(2, 3, 4));
  EXPECT_THAT(layout.focus(), ElementsAre(1.5, 2, 2.5));

  options.set_bounds(3, 1);
  EXPECT_THAT(Estimate(scene, options), FailsWith(kInvalid, "bounds: the upper corner"));
  options.add_bounds(1);
  EXPECT_THAT(Estimate(scene, options), FailsWith(kInvalid, "bounds must be 6"));
  options.clear_bounds();
  options.mutable_radiance()->set_space(Layout::FORWARD_FACING);
  EXPECT_THAT(Estimate(scene, options), FailsWith(kInvalid, "do not all face one way"));
}

TEST_F(LayoutTest, RefusesAnObjectWhoseCamerasHaveTheWrongAxes) {
  Signal scene = Photograph(Round(), Behind::kNothing);
  for (v1::Scene::View& view : *scene.domain.mutable_scene()->mutable_views()) {
    view.mutable_camera()->set_axes(v1::Camera::OPENCV);
    *view.mutable_camera() = Must(CheckedCamera(view.camera()));
  }
  EXPECT_THAT(Estimate(scene), FailsWith(kInvalid, "face away"));
}

TEST_F(LayoutTest, ChecksALayoutFromAnyone) {
  const Layout good = Must(Estimate(Photograph(Patch(), Behind::kClutter)));
  const struct {
    const char* named;
    void (*spoil)(Layout&);
  } cases[] = {
      {"space", [](Layout& l) { l.clear_space(); }},
      {"lower", [](Layout& l) { l.add_lower(0); }},
      {"upper corner", [](Layout& l) { l.set_upper(1, l.lower(1)); }},
      {"up must", [](Layout& l) { l.set_up(0, 2); }},
      {"focus", [](Layout& l) { l.set_focus(0, std::nan("")); }},
      {"near", [](Layout& l) { l.set_near(-1); }},
      {"background", [](Layout& l) { l.set_background(2, 255); }},
      {"world_to_frustum must", [](Layout& l) { l.clear_world_to_frustum(); }},
      {"inverted", [](Layout& l) { std::fill_n(l.mutable_world_to_frustum()->begin(), 8, 1); }},
  };
  for (const auto& c : cases) {
    Layout layout = good;
    c.spoil(layout);
    EXPECT_THAT(CheckLayout(layout), FailsWith(kInvalid, c.named));
  }
}

}  // namespace
}  // namespace inr
