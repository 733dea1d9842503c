// A mesh on its way into a PLY, OBJ or GLB file.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/query.pb.h"

#include "server/base/byte_sink.h"
#include "server/formats/spool_file.h"
#include "server/meshing/surface.h"

namespace inr {

// Holds the vertices and the triangles in temporary files, since a header needs their numbers.
class MeshFile {
 public:
  using Format = v1::ExtractMeshRequest::Format;

  // These keep a GLB within its 4 GiB.
  static constexpr int64_t kMaxVertices = int64_t{1} << 26;
  static constexpr int64_t kMaxTriangles = int64_t{3} << 26;

  // `format` is PLY, OBJ or GLB.
  static absl::StatusOr<MeshFile> Create(Format format);

  // `colours` has sRGB from 0 to 1 for each position. INVALID_ARGUMENT once the mesh is over the limits.
  absl::Status Add(const SurfacePatch& patch, std::span<const kernels::Vec3> colours);

  int64_t vertices() const { return vertices_; }
  int64_t triangles() const { return triangles_; }

  absl::Status WriteTo(ByteSink sink) const;

 private:
  MeshFile(Format format, SpoolFile vertices, SpoolFile triangles)
      : format_(format), vertex_spool_(std::move(vertices)), triangle_spool_(std::move(triangles)) {}

  std::string PlyHeader() const;
  std::string GlbHeader() const;

  Format format_;
  SpoolFile vertex_spool_;
  SpoolFile triangle_spool_;
  int64_t vertices_ = 0;
  int64_t triangles_ = 0;
  std::array<float, 3> least_{};
  std::array<float, 3> most_{};
};

}  // namespace inr
