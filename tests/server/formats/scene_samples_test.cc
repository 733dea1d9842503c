// Real scenes from other programs. They are not part of the repository, so these tests skip without them.
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "gtest/gtest.h"

#include "server/formats/cursors.h"
#include "server/formats/scene.h"
#include "tests/server/scenes/cameras.h"
#include "tests/support/archives.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

class SceneSamplesTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder_)) GTEST_SKIP() << folder_ << " is absent";
  }

  v1::Scene Survey(const std::string& name) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / name)) {
      if (!entry.is_regular_file()) continue;
      std::ostringstream bytes;
      bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
      files_[entry.path().lexically_relative(folder_)] = bytes.str();
    }
    ComputePool pool(2);
    const auto always = [] { return absl::OkStatus(); };
    return Must(SurveyScene(Archived(files_), always, {&pool, ComputePool::Priority::kTraining})).signal.domain.scene();
  }

  Files files_;

 private:
  const std::filesystem::path folder_ = INR_SOURCE_DIR "/../shared/data/scenes";
};

TEST_F(SceneSamplesTest, Lego) {
  const v1::Scene scene = Survey("lego");
  ASSERT_EQ(scene.views_size(), 125);
  EXPECT_FALSE(scene.views(99).held_out());
  EXPECT_TRUE(scene.views(100).held_out());
  EXPECT_EQ(scene.layout().space(), v1::SceneLayout::BOUNDED);
  EXPECT_THAT(Numbers(VectorOf(scene.layout().upper())), IsNear({0.68, 1.19, 1.04}, 0.03));
}

TEST_F(SceneSamplesTest, Fox) {
  const v1::Scene scene = Survey("fox");
  EXPECT_EQ(scene.views_size(), 50);
  EXPECT_EQ(scene.missing_size(), 17);
  EXPECT_EQ(scene.layout().space(), v1::SceneLayout::UNBOUNDED);
}

TEST_F(SceneSamplesTest, Fern) {
  const v1::Scene scene = Survey("fern");
  EXPECT_EQ(scene.views(19).camera().width(), 504);
  EXPECT_NEAR(scene.views(19).camera().fx(), 3260.53 / 8, 0.01);
  EXPECT_EQ(scene.layout().space(), v1::SceneLayout::FORWARD_FACING);
}

TEST_F(SceneSamplesTest, TheCansPointsProjectOntoTheirObservations) {
  const v1::Scene scene = Survey("can");
  EXPECT_EQ(scene.layout().space(), v1::SceneLayout::UNBOUNDED);
  std::map<std::string, kernels::Camera> cameras;
  for (const v1::Scene::View& view : scene.views()) cameras[view.camera().name()] = KernelCamera(view.camera());

  std::map<int64_t, Vec3d> points;
  ByteCursor cloud(files_["can/sparse/0/points3D.bin"]);
  for (auto count = cloud.Next<int64_t>(); count > 0; --count) {
    const auto id = cloud.Next<int64_t>();
    points[id] = cloud.Next<Vec3d>();
    cloud.Take(11);
    cloud.Take(cloud.Next<uint64_t>(), 8);
  }
  double error = 0;
  int observations = 0;
  ByteCursor images(files_["can/sparse/0/images.bin"]);
  for (auto count = images.Next<int64_t>(); count > 0; --count) {
    images.Take(64);
    const kernels::Camera& camera = cameras.at("images/" + std::string(images.Name()));
    for (auto left = images.Next<int64_t>(); left > 0; --left) {
      const auto [x, y] = images.Next<std::array<double, 2>>();
      const auto id = images.Next<int64_t>();
      if (id < 0) continue;
      const Vec3d offset = points.at(id) - camera.position;
      const auto [u, v] = camera.Project(camera.to_world.TransposedTimes(offset.As<float>()));
      EXPECT_GT(Length(offset), scene.layout().near());
      error += std::hypot(u - x, v - y);
      ++observations;
    }
  }
  EXPECT_NEAR(error / observations, 0.42, 0.005);
}

}  // namespace
}  // namespace inr
