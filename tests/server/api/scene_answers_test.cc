// What goes out of a scene, against a model whose answers are known.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "server/api/point_queries.h"
#include "server/api/scene_mesh.h"
#include "server/api/view_stream.h"
#include "server/base/append_to.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/formats/picture.h"
#include "tests/server/scenes/cameras.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using Request = v1::RenderViewsRequest;
using testing::ElementsAre;
using testing::HasSubstr;
using enum absl::StatusCode;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

v1::Camera CameraAt(double x) { return Must(CheckedCamera(LookingAt({x, 4, 0}, {}, 40, 30, 50))); }

// From 0 to 1, and unlike for each output, frame and place.
float Expected(int output, const v1::Camera& camera, int64_t index) {
  return static_cast<float>((index + 31 * output + std::lround(17 * std::abs(camera.camera_to_world(3)))) % 251) / 255;
}

// Its density is 1 on the unit sphere, and its colour is the direction that it is seen along.
class KnownScene final : public Model, public SceneModel {
 public:
  KnownScene() {
    v1::Scene& scene = *description_.mutable_domain()->mutable_scene();
    for (const double x : {-1, 0, 1}) *scene.add_views()->mutable_camera() = CameraAt(x);
    scene.mutable_layout()->set_space(v1::SceneLayout::BOUNDED);
    for (int axis = 0; axis < 3; ++axis) {
      scene.mutable_layout()->add_lower(-2);
      scene.mutable_layout()->add_upper(2);
      scene.mutable_layout()->add_focus(0);
      scene.mutable_layout()->add_up(axis == 2 ? 1 : 0);
    }
  }

  const v1::Model& description() const override { return description_; }
  int64_t memory_bytes() const override { return 0; }
  const SceneModel* scene() const override { return this; }
  absl::Status Render(const RenderPlan&, int64_t, std::span<float>) const override { return absl::UnknownError(""); }

  absl::Status RenderView(const v1::Camera& camera, int64_t first_row, int64_t rows,
                          std::optional<Colour> /*background*/, const ViewBuffers& buffers) const override {
    rays += rows * camera.width();
    int output = Request::COLOUR;
    for (const std::span<float> values : {buffers.colour, buffers.depth, buffers.opacity, buffers.normals}) {
      for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = Expected(output, camera, first_row * std::ssize(values) / rows + i);
      ++output;
    }
    return absl::OkStatus();
  }
  absl::Status TraceRays(std::span<const float> given, std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i) values[i] = given[i / kValuesPerRay * 6];
    return absl::OkStatus();
  }
  absl::Status QueryPoints(std::span<const float> points, int columns, std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i) values[i] = points[(i / kValuesPerPoint + 1) * columns - 3 + i % 4 % 3];
    return absl::OkStatus();
  }
  absl::Status Densities(std::span<const float> points, std::span<float> densities) const override {
    for (size_t i = 0; i < densities.size(); ++i)
      densities[i] = std::exp(20 * (1 - std::hypot(points[3 * i], points[3 * i + 1], points[3 * i + 2])));
    return absl::OkStatus();
  }
  double surface_density() const override { return 1; }

  mutable std::atomic<int64_t> rays = 0;

 private:
  absl::Status Answer(std::span<const float>, std::span<float>, const Question&) const override {
    return absl::UnknownError("");
  }

  v1::Model description_;
};

struct File {
  v1::RenderViewsResponse::Part part;
  std::string bytes;

  std::vector<float> Values() const {
    if (part.header().format() == v1::View::RAW) {
      const std::span values(reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float));
      return {values.begin(), values.end()};
    }
    const Array array = Must(DecodePicture(bytes)).signal.values();
    std::vector<float> values =
        array.Visit([](auto stored) { return std::vector<float>(stored.begin(), stored.end()); });
    for (float& value : values) value /= FullScale(array.type());
    return values;
  }
};

class SceneAnswersTest : public testing::Test, public Caller {
 protected:
  static constexpr ViewPacing kWhole = {.band_rays = 300, .lanes = 3};
  static constexpr ViewPacing kInBands = {.band_rays = 300, .lanes = 3, .buffer_bytes = 1};
  // Holds a frame of 40x30, and no larger one.
  static constexpr ViewPacing kMixed = {.band_rays = 300, .lanes = 3, .buffer_bytes = int64_t{2} * 40 * 30 * 32};

  absl::Status CheckActive() const override { return --checks_left_ >= 0 ? absl::OkStatus() : absl::CancelledError(); }

  absl::StatusOr<std::vector<File>> Render(const Request& request, const ViewPacing& pacing = kWhole) {
    INR_ASSIGN_OR_RETURN(const ViewPlan plan, PlanViews(request, model_.description().domain()));
    std::vector<File> files;
    INR_RETURN_IF_ERROR(SendViews(*this, model_, plan, pacing, [&](const v1::RenderViewsResponse& response) {
      EXPECT_LT(response.ByteSizeLong(), limits::kMessageBytes);
      if (response.has_part()) files.push_back({response.part()});
      files.back().bytes += response.chunk();
      return --sends_left_ >= 0 ? absl::OkStatus() : absl::DeadlineExceededError("");
    }));
    return files;
  }

  absl::StatusOr<SceneMesh> Mesh(const v1::ExtractMeshRequest& request) {
    return MeshScene(*this, model_, model_.description().domain().scene(), request);
  }

  KnownScene model_;
  mutable std::atomic<int> checks_left_ = 1 << 30;
  int sends_left_ = 1 << 30;
};

Request OrbitOf(int frames) {
  Request request;
  request.set_orbit_frames(frames);
  return request;
}

TEST_F(SceneAnswersTest, SendsEveryOutputInOrderFromOnePass) {
  Request request;
  int64_t pixels = 0;
  for (int frame = 0; frame < 9; ++frame) {
    *request.add_cameras() = CameraAt(frame);
    request.mutable_cameras(frame)->set_height(frame % 4 == 3 ? 150 : 30 - frame);
    pixels += int64_t{40} * request.cameras(frame).height();
  }
  for (const auto output : {Request::DEPTH, Request::COLOUR, Request::NORMALS, Request::OPACITY, Request::DEPTH})
    request.add_outputs(output);
  for (const ViewPacing& pacing : {kWhole, kInBands, kMixed}) {
    for (const auto& [colour, floats] :
         {std::pair(v1::View::RAW, v1::View::TIFF), std::pair(v1::View::PNG, v1::View::NPY),
          std::pair(v1::View::NPY, v1::View::EXR)}) {
      request.set_format(colour);
      request.set_float_format(floats);
      model_.rays = 0;
      const std::vector<File> files = Must(Render(request, pacing));
      EXPECT_EQ(model_.rays, pixels);
      ASSERT_EQ(files.size(), 36);
      for (int i = 0; i < 36; ++i) {
        const auto& part = files[i].part;
        ASSERT_TRUE(part.frame() == i / 4 && part.frames() == 9 && part.output() == request.outputs(i % 4));
        const std::vector<float> values = files[i].Values();
        ASSERT_EQ(values.size(), 40 * part.camera().height() * (part.header().shape_size() == 3 ? 3 : 1));
        for (int j = 0; j < std::ssize(values); ++j)
          ASSERT_NEAR(values[j], Expected(part.output(), part.camera(), j), 1e-6);
      }
    }
  }
}

TEST_F(SceneAnswersTest, SizeStretchesACameraButNotAnOrbit) {
  Request request = OrbitOf(1);
  request.add_size(800);
  request.add_size(450);
  const File orbit = Must(Render(request)).front();
  EXPECT_EQ(orbit.bytes.size(), 800 * 450 * 12);
  EXPECT_THAT((std::array{orbit.part.camera().fx(), orbit.part.camera().fy(), orbit.part.camera().cx()}),
              ElementsAre(750, 750, 400));
  request.clear_orbit_frames();
  *request.add_cameras() = CameraAt(0);
  const v1::Camera given = Must(Render(request)).front().part.camera();
  EXPECT_THAT((std::array{given.fx(), given.fy()}), ElementsAre(1000, 750));
}

TEST_F(SceneAnswersTest, StopsSoonAfterItsCallerOrItsStream) {
  Request request = OrbitOf(1000);
  request.set_format(v1::View::PNG);
  for (const ViewPacing& pacing : {kWhole, kInBands}) {
    model_.rays = 0;
    checks_left_ = 20;
    EXPECT_THAT(Render(request, pacing), FailsWith(kCancelled));
    checks_left_ = 1 << 30;
    sends_left_ = 5;
    EXPECT_THAT(Render(request, pacing), FailsWith(kDeadlineExceeded));
    sends_left_ = 1 << 30;
    EXPECT_LT(model_.rays, 20 * 40 * 30);
  }
}

TEST_F(SceneAnswersTest, RefusesViewsBeforeRenderingAny) {
  const struct {
    const char* named;
    void (*spoil)(Request&);
  } cases[] = {
      {"set one of", [](Request& r) { r.clear_cameras(); }},
      {"set one of", [](Request& r) { r.set_orbit_frames(3); }},
      {"orbit_frames", [](Request& r) { r = OrbitOf(-1); }},
      {"orbit_frames", [](Request& r) { r = OrbitOf(std::numeric_limits<int>::max()); }},
      {"cameras[1]: width", [](Request& r) { r.add_cameras(); }},
      {"cameras[0]: camera_to_world", [](Request& r) { r.mutable_cameras(0)->set_camera_to_world(3, kNan); }},
      {"cameras[0]: name", [](Request& r) { r.mutable_cameras(0)->set_name(std::string(5000, 'x')); }},
      {"path: 0 frames", [](Request& r) { r.mutable_path()->mutable_keys()->Swap(r.mutable_cameras()); }},
      {"path: a path needs", [](Request& r) { (r = {}).mutable_path()->set_frames(2); }},
      {"path_frames", [](Request& r) { r.set_path_frames(2); }},
      {"camera_file", [](Request& r) { (r = {}).set_camera_file("{}"); }},
      {"size", [](Request& r) { r.add_size(10); }},
      {"size", [](Request& r) { r.mutable_size()->Resize(2, int64_t{1} << 40); }},
      {"background", [](Request& r) { r.mutable_background()->Resize(3, kNan); }},
      {"background", [](Request& r) { r.add_background(1); }},
      {"outputs", [](Request& r) { r.add_outputs(Request::OUTPUT_UNSPECIFIED); }},
      {"float_format", [](Request& r) { r.set_float_format(v1::View::PNG); }},
      {"WEBP cannot hold",
       [](Request& r) {
         r.set_format(v1::View::WEBP);
         r.mutable_size()->Resize(2, 20'000);
       }},
      {"can have only one",
       [](Request& r) {
         r.add_outputs(Request::COLOUR);
         r.add_outputs(Request::DEPTH);
         r.mutable_size()->Resize(2, 20'000);
       }},
  };
  for (const auto& c : cases) {
    Request request;
    *request.add_cameras() = CameraAt(0);
    c.spoil(request);
    EXPECT_THAT(Render(request), FailsWith(kInvalidArgument, c.named));
  }
  EXPECT_EQ(model_.rays, 0);
}

TEST_F(SceneAnswersTest, AnswersPointsAndRays) {
  const auto fill = [](v1::Tensor& tensor, int64_t rows, int64_t columns) {
    std::vector<float> values(rows * columns);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i;
    tensor.Clear();
    tensor.add_shape(rows);
    tensor.add_shape(columns);
    tensor.set_data(values.data(), values.size() * sizeof(float));
  };
  v1::QueryRequest request;
  v1::Tensor answer;
  const auto ask = [&] { return AnswerQuery(*this, model_, request, answer); };
  EXPECT_THAT(ask(), FailsWith(kInvalidArgument, "either points or rays"));
  fill(*request.mutable_rays(), 20'000, 6);
  ASSERT_THAT(ask(), IsOk());
  EXPECT_THAT(answer.shape(), ElementsAre(20'000, 8));
  EXPECT_EQ(reinterpret_cast<const float*>(answer.data().data())[20'000 * 8 - 1], 19'999 * 6);
  fill(*request.mutable_rays(), 140'000, 6);
  EXPECT_THAT(ask(), FailsWith(kInvalidArgument, "StreamQuery"));
  request.clear_rays();
  for (const int columns : {3, 6}) {
    fill(*request.mutable_points(), 5, columns);
    ASSERT_THAT(ask(), IsOk());
    EXPECT_THAT(answer.shape(), ElementsAre(5, 4));
  }
  fill(*request.mutable_points(), 5, 2);
  EXPECT_THAT(ask(), FailsWith(kInvalidArgument, "[N, 3] or [N, 6]"));
  request.set_level(0);
  EXPECT_THAT(ask(), FailsWith(kInvalidArgument, "level"));
  request.set_derivative(v1::QueryRequest::GRADIENT);
  EXPECT_THAT(ask(), FailsWith(kInvalidArgument, "derivative"));
}

TEST_F(SceneAnswersTest, AMeshLiesAtTheThresholdAndIsColouredHeadOn) {
  v1::ExtractMeshRequest request;
  request.set_resolution(24);
  request.set_threshold(std::exp(-10));
  const SceneMesh mesh = Must(Mesh(request));
  std::string ply;
  ASSERT_THAT(mesh.file.WriteTo(AppendTo(ply)), IsOk());
  const size_t start = ply.find("end_header\n") + 11;
  EXPECT_THAT(ply.substr(0, start), HasSubstr(absl::StrCat("element vertex ", mesh.header.vertices(), "\n")));
  ASSERT_EQ(ply.size() - start, 15 * mesh.header.vertices() + 13 * mesh.header.triangles());
  for (int64_t i = 0; i < mesh.header.vertices(); ++i) {
    kernels::Vec3 position{};
    std::memcpy(&position, &ply[start + 15 * i], sizeof(position));
    ASSERT_NEAR(Length(position), 1.5, 1e-3);
    ASSERT_NEAR(static_cast<uint8_t>(ply[start + 15 * i + 12]) / 255.0, std::max(0.0, -position.x / 1.5), 0.1);
  }
}

TEST_F(SceneAnswersTest, RefusesMeshes) {
  v1::ExtractMeshRequest request;
  request.set_resolution(9);
  request.set_threshold(1e12);
  EXPECT_THAT(Mesh(request), FailsWith(kInvalidArgument, "to 4.85165e+08"));
  request.set_threshold(kNan);
  EXPECT_THAT(Mesh(request), FailsWith(kInvalidArgument, "positive"));
  request.clear_threshold();
  checks_left_ = 3;
  EXPECT_THAT(Mesh(request), FailsWith(kCancelled));
  request.add_bounds(0);
  EXPECT_THAT(Mesh(request), FailsWith(kInvalidArgument, "bounds"));
}

}  // namespace
}  // namespace inr
