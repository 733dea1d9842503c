#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numbers>
#include <set>
#include <tuple>
#include <vector>

#include "server/meshing/cube_cases.h"
#include "server/meshing/surface.h"
#include "tests/support/status_testing.h"

namespace inr {
namespace {

using kernels::Vec3;
using kernels::Vec3d;
using Field = std::function<double(Vec3d)>;
using enum absl::StatusCode;

constexpr double kPi = std::numbers::pi;

struct Mesh {
  std::vector<Vec3d> positions;
  std::vector<Vec3d> normals;
  std::vector<Triangle> triangles;

  // Of a closed manifold.
  int64_t EulerNumber() const { return std::ssize(positions) - std::ssize(triangles) / 2; }

  // Negative if it is wound inward.
  double Volume() const {
    double volume = 0;
    for (const auto& [a, b, c] : triangles) volume += Dot(positions[a], Cross(positions[b], positions[c])) / 6;
    return volume;
  }

  std::vector<std::tuple<double, double, double>> Points() const {
    std::vector<std::tuple<double, double, double>> points(positions.size());
    std::ranges::transform(positions, points.begin(), [](Vec3d p) { return std::tuple(p.x, p.y, p.z); });
    return points;
  }
};

absl::StatusOr<Mesh> Extract(const SurfaceLattice& lattice, const Field& field) {
  Mesh mesh;
  const auto sample = [&](std::span<const float> points, std::span<float> values) {
    EXPECT_LE(std::ssize(values), lattice.points_per_call);
    for (size_t i = 0; i < values.size(); ++i) values[i] = field({points[3 * i], points[3 * i + 1], points[3 * i + 2]});
    return absl::OkStatus();
  };
  const absl::Status status = ExtractSurface(lattice, sample, [&](const SurfacePatch& patch) {
    for (const Vec3 position : patch.positions) mesh.positions.push_back(position.As<double>());
    for (const Vec3 normal : patch.normals) mesh.normals.push_back(normal.As<double>());
    mesh.triangles.insert(mesh.triangles.end(), patch.triangles.begin(), patch.triangles.end());
    return absl::OkStatus();
  });
  return status.ok() ? absl::StatusOr<Mesh>(mesh) : status;
}

// Each edge is walked once in each direction, every vertex is used and is the only one in its place, and every triangle
// has an area.
void ExpectSound(const Mesh& mesh) {
  std::set<std::pair<uint32_t, uint32_t>> edges;
  std::set<uint32_t> used;
  for (const Triangle& t : mesh.triangles) {
    for (int i = 0; i < 3; ++i) {
      ASSERT_LT(t[i], mesh.positions.size());
      ASSERT_TRUE(edges.emplace(t[i], t[(i + 1) % 3]).second);
      used.insert(t[i]);
    }
    ASSERT_GT(Length(Cross(mesh.positions[t[1]] - mesh.positions[t[0]], mesh.positions[t[2]] - mesh.positions[t[0]])),
              0);
  }
  for (const auto& [from, to] : edges) ASSERT_TRUE(edges.contains({to, from}));
  EXPECT_EQ(used.size(), mesh.positions.size());
  const auto points = mesh.Points();
  EXPECT_EQ(std::set(points.begin(), points.end()).size(), points.size());
}

constexpr SurfaceLattice kCube = {{-1, -1, -1}, {1, 1, 1}, 40};

double Sphere(Vec3d p) { return Length(p) - 0.8; }
double Torus(Vec3d p) { return std::hypot(std::hypot(p.x, p.y) - 0.6, p.z) - 0.25; }

TEST(MeshingTest, OneCornerIsOneTriangle) {
  EXPECT_TRUE(CubeCases()[0].empty());
  EXPECT_TRUE(CubeCases()[255].empty());
  for (int corner = 0; corner < 8; ++corner) EXPECT_EQ(CubeCases()[1 << corner].size(), 1);
}

TEST(MeshingTest, Sphere) {
  const Mesh mesh = Must(Extract(kCube, Sphere));
  ExpectSound(mesh);
  EXPECT_EQ(mesh.EulerNumber(), 2);
  EXPECT_NEAR(mesh.Volume(), 4 * kPi / 3 * 0.512, 0.01);
  for (size_t i = 0; i < mesh.positions.size(); ++i) {
    ASSERT_NEAR(Length(mesh.positions[i]), 0.8, 3e-4);
    ASSERT_GT(Dot(mesh.normals[i], Normalized(mesh.positions[i])), 0.99);
  }
}

TEST(MeshingTest, TorusInAFlatBox) {
  const Mesh mesh = Must(Extract({{-1, -0.9, -0.3}, {1, 1, 0.33}, 64}, Torus));
  ExpectSound(mesh);
  EXPECT_EQ(mesh.EulerNumber(), 0);
  EXPECT_NEAR(mesh.Volume(), 2 * kPi * kPi * 0.6 * 0.0625, 0.005);
}

TEST(MeshingTest, DoesNotDependOnHowMuchIsAskedAtOnce) {
  const Mesh whole = Must(Extract(kCube, Torus));
  for (const int points : {1, 39, 130}) {
    const Mesh mesh = Must(Extract({kCube.lower, kCube.upper, kCube.resolution, points}, Torus));
    EXPECT_EQ(mesh.Points(), whole.Points());
    EXPECT_EQ(mesh.triangles, whole.triangles);
  }
}

TEST(MeshingTest, IsCappedAtTheBounds) {
  const Mesh half = Must(Extract({{-1, -1, 0}, {1, 1, 1}, 40}, Sphere));
  ExpectSound(half);
  EXPECT_NEAR(half.Volume(), 2 * kPi / 3 * 0.512, 0.01);
  for (const int resolution : {1, 20}) {
    const Mesh full = Must(Extract({kCube.lower, kCube.upper, resolution}, [](Vec3d) { return -1; }));
    ExpectSound(full);
    for (const Vec3d p : full.positions) ASSERT_NEAR(std::max({std::abs(p.x), std::abs(p.y), std::abs(p.z)}), 1, 1e-6);
  }
}

TEST(MeshingTest, FindsAJumpWithinASixteenthOfACell) {
  for (const double outside : {std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()}) {
    const Mesh mesh = Must(Extract(kCube, [&](Vec3d p) { return Sphere(p) < 0 ? -1 : outside; }));
    ExpectSound(mesh);
    for (const Vec3d p : mesh.positions) ASSERT_NEAR(Length(p), 0.8, 0.05 / 16 + 1e-6);
  }
}

// It has every case of a cube beside many others, and samples that are exactly 0.
TEST(MeshingTest, NoiseIsAClosedManifold) {
  const Mesh mesh = Must(Extract({kCube.lower, kCube.upper, 28}, [](Vec3d p) {
    const double noise = std::sin(Dot(p, {12989.8, 78233.1, 37719.3}) + 9713 * p.x * p.y * p.z);
    return std::abs(noise) < 0.1 ? 0 : noise;
  }));
  ExpectSound(mesh);
  EXPECT_GT(mesh.Volume(), 0);
}

TEST(MeshingTest, KeepsVerticesApartFarFromTheOrigin) {
  const Vec3d centre = {20'000, 0, -20'000};
  const auto sphere = [&](Vec3d p) { return Sphere(p - centre); };
  ExpectSound(Must(Extract({centre + -1, centre + 1, 40}, sphere)));
  EXPECT_THAT(Extract({centre + -1, centre + 1, 400}, sphere), FailsWith(kInvalidArgument, "float32"));
}

TEST(MeshingTest, Refusals) {
  EXPECT_THAT(Extract({kCube.lower, kCube.upper, 0}, Sphere), FailsWith(kInvalidArgument, "resolution"));
  EXPECT_THAT(Extract({kCube.lower, kCube.upper, 4097}, Sphere), FailsWith(kInvalidArgument, "resolution"));
  EXPECT_THAT(Extract({kCube.upper, kCube.lower, 8}, Sphere), FailsWith(kInvalidArgument, "bounds"));
  EXPECT_THAT(Extract({kCube.lower, {1, 1, std::nan("")}, 8}, Sphere), FailsWith(kInvalidArgument, "bounds"));
}

}  // namespace
}  // namespace inr
