#include "server/api/scene_mesh.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "server/base/status.h"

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

absl::StatusOr<std::vector<Vec3>> ColoursOf(const SceneModel& model, const SurfacePatch& patch) {
  std::vector<Vec3> colours(patch.positions.size());
  if (colours.empty()) return colours;
  std::vector<float> points;
  for (size_t i = 0; i < colours.size(); ++i) {
    for (const Vec3 v : {patch.positions[i], patch.normals[i] * -1.0F}) points.insert(points.end(), {v.x, v.y, v.z});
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

absl::StatusOr<SceneMesh> MeshScene(const Caller& caller, const SceneModel& model, const v1::SceneLayout& layout,
                                    const Request& request) {
  if (!Request::Format_IsValid(request.format())) return Invalid("format: ", request.format(), " is not a format");
  const Request::Format format = request.format() == Request::FORMAT_UNSPECIFIED ? Request::PLY : request.format();
  const double threshold = request.has_threshold() ? request.threshold() : model.surface_density();
  if (!(threshold > 0 && std::isfinite(threshold)))
    return Invalid("threshold: ", threshold, " must be a positive density");
  INR_ASSIGN_OR_RETURN(const SurfaceLattice lattice, LatticeFor(request, layout));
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
