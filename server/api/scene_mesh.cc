#include "server/api/scene_mesh.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/scenes/camera.h"
#include "server/scenes/rig.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using kernels::Vec3;
using Request = v1::ExtractMeshRequest;

constexpr int kDefaultResolution = 256;

absl::StatusOr<SurfaceLattice> LatticeFor(const Request& request, const v1::SceneLayout& layout) {
  std::vector<double> corners(request.bounds().begin(), request.bounds().end());
  if (corners.empty()) {
    corners.assign(layout.lower().begin(), layout.lower().end());
    corners.insert(corners.end(), layout.upper().begin(), layout.upper().end());
  }
  if (corners.size() != 6) return Invalid("bounds: there are ", corners.size(), " numbers, but two corners have 6");
  return SurfaceLattice{.lower = {corners[0], corners[1], corners[2]},
                        .upper = {corners[3], corners[4], corners[5]},
                        .resolution = request.resolution() == 0 ? kDefaultResolution : request.resolution()};
}

void Append(Vec3 v, std::vector<float>& numbers) { numbers.insert(numbers.end(), {v.x, v.y, v.z}); }

// The model's own, unless that would miss most of what the cameras see, as it does in a short or coarse fit, whose
// surfaces are soft. Then it is half the median density where their rays end.
absl::StatusOr<double> DefaultThreshold(const SceneModel& model, const v1::Scene& scene) {
  constexpr int kRays = 1024;
  constexpr int kOpacity = 3;
  constexpr int kDistance = 4;
  const std::vector<int> views = ViewsOf(scene, /*held_out=*/false);
  std::vector<float> rays;
  for (int i = 0; i < kRays; ++i) {
    const kernels::Camera camera = KernelCamera(scene.views(views[i * views.size() / kRays]).camera());
    // Roberts' R2 sequence.
    const Vec3 direction = camera.Through(std::fmod(0.5 + 0.7548777 * i, 1) * camera.width,
                                          std::fmod(0.5 + 0.5698403 * i, 1) * camera.height);
    Append(camera.position.As<float>(), rays);
    Append(camera.to_world * direction, rays);
  }
  std::vector<float> traced(size_t{kRays} * SceneModel::kValuesPerRay);
  INR_RETURN_IF_ERROR(model.TraceRays(rays, traced));
  std::vector<float> ends;
  for (size_t i = 0; i < kRays; ++i) {
    const float* ray = &rays[6 * i];
    const float* values = &traced[SceneModel::kValuesPerRay * i];
    if (values[kOpacity] > 0.9F)
      Append(Vec3{ray[0], ray[1], ray[2]} + Vec3{ray[3], ray[4], ray[5]} * values[kDistance], ends);
  }
  std::vector<float> densities(ends.size() / 3);
  INR_RETURN_IF_ERROR(model.Densities(ends, densities));
  std::erase_if(densities, [](float density) { return !(density > 0); });
  if (densities.empty()) return model.surface_density();
  return std::min(model.surface_density(), Quantile({densities.begin(), densities.end()}, 0.5) / 2);
}

absl::StatusOr<std::vector<Vec3>> ColoursOf(const SceneModel& model, const SurfacePatch& patch) {
  std::vector<Vec3> colours(patch.positions.size());
  if (colours.empty()) return colours;
  std::vector<float> points;
  for (size_t i = 0; i < colours.size(); ++i) {
    Append(patch.positions[i], points);
    Append(patch.normals[i] * -1.0F, points);
  }
  std::vector<float> values(SceneModel::kValuesPerPoint * colours.size());
  INR_RETURN_IF_ERROR(model.QueryPoints(points, 6, values));
  for (size_t i = 0; i < colours.size(); ++i) {
    const float* value = &values[i * SceneModel::kValuesPerPoint];
    colours[i] = {value[0], value[1], value[2]};
  }
  return colours;
}

}  // namespace

absl::StatusOr<SceneMesh> MeshScene(const Caller& caller, const SceneModel& model, const v1::Scene& scene,
                                    const Request& request) {
  if (!Request::Format_IsValid(request.format())) return Invalid("format: ", request.format(), " is not a format");
  const Request::Format format = request.format() == Request::FORMAT_UNSPECIFIED ? Request::PLY : request.format();
  INR_ASSIGN_OR_RETURN(const double threshold,
                       request.has_threshold() ? request.threshold() : DefaultThreshold(model, scene));
  if (!(threshold > 0 && std::isfinite(threshold)))
    return Invalid("threshold: ", threshold, " must be a positive density");
  INR_ASSIGN_OR_RETURN(const SurfaceLattice lattice, LatticeFor(request, scene.layout()));
  INR_ASSIGN_OR_RETURN(MeshFile file, MeshFile::Create(format));

  float least = std::numeric_limits<float>::infinity();
  float most = 0;
  // A density is about exponential in the depth below a surface, so its logarithm is what interpolates well.
  const auto field = [&, level = static_cast<float>(std::log(threshold))](std::span<const float> points,
                                                                          std::span<float> values) {
    INR_RETURN_IF_ERROR(caller.CheckActive());
    INR_RETURN_IF_ERROR(model.Densities(points, values));
    for (float& value : values) {
      least = std::min(least, value);
      most = std::max(most, value);
      value = value > 0 ? level - std::log(value) : std::numeric_limits<float>::infinity();
    }
    return absl::OkStatus();
  };
  INR_RETURN_IF_ERROR(ExtractSurface(lattice, field, [&](const SurfacePatch& patch) {
    INR_ASSIGN_OR_RETURN(const std::vector<Vec3> colours, ColoursOf(model, patch));
    return file.Add(patch, colours);
  }));
  if (file.triangles() == 0) {
    return Invalid("threshold: there is no surface at a density of ", threshold, "; within the bounds it is from ",
                   least, " to ", most);
  }
  v1::ExtractMeshResponse::Header header;
  header.set_vertices(file.vertices());
  header.set_triangles(file.triangles());
  header.set_threshold(threshold);
  header.set_format(format);
  return SceneMesh{header, std::move(file)};
}

}  // namespace inr
