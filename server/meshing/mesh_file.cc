#include "server/meshing/mesh_file.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <format>
#include <iterator>

#include "server/base/checked_size.h"
#include "server/base/status.h"

namespace inr {
namespace {

using kernels::Vec3;
using Request = v1::ExtractMeshRequest;

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kGlbVertexBytes = sizeof(Vec3) + 4 * sizeof(uint16_t);

template <typename... Values>
void Pack(std::string& bytes, const Values&... values) {
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

uint8_t Byte(float value) { return std::lround(255 * value); }

// glTF's vertex colours are in linear light.
uint16_t Linear(float srgb) {
  return std::lround(65535 * (srgb <= 0.04045F ? srgb / 12.92F : std::pow((srgb + 0.055F) / 1.055F, 2.4F)));
}

void AppendVertex(MeshFile::Format format, Vec3 p, Vec3 colour, std::string& bytes) {
  const auto channel = [&](int i) { return kernels::Within(colour[i], 0.0F, 1.0F); };
  const Vec3 c = {channel(0), channel(1), channel(2)};
  if (format == Request::PLY) Pack(bytes, p, Byte(c.x), Byte(c.y), Byte(c.z));
  if (format == Request::GLB) Pack(bytes, p, Linear(c.x), Linear(c.y), Linear(c.z), uint16_t{65535});
  if (format == Request::OBJ)
    std::format_to(std::back_inserter(bytes), "v {} {} {} {:.3f} {:.3f} {:.3f}\n", p.x, p.y, p.z, c.x, c.y, c.z);
}

void AppendTriangle(MeshFile::Format format, const Triangle& t, std::string& bytes) {
  if (format == Request::PLY) Pack(bytes, uint8_t{3}, t);
  if (format == Request::GLB) Pack(bytes, t);
  if (format == Request::OBJ) absl::StrAppend(&bytes, "f ", t[0] + 1, " ", t[1] + 1, " ", t[2] + 1, "\n");
}

// Empties `bytes`.
absl::Status Spool(std::string& bytes, const SpoolFile& spool) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), spool.stream()) != bytes.size())
    return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  bytes.clear();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MeshFile> MeshFile::Create(Format format) {
  INR_ASSIGN_OR_RETURN(SpoolFile vertices, SpoolFile::Create());
  INR_ASSIGN_OR_RETURN(SpoolFile triangles, SpoolFile::Create());
  return MeshFile(format, std::move(vertices), std::move(triangles));
}

absl::Status MeshFile::Add(const SurfacePatch& patch, std::span<const Vec3> colours) {
  if (vertices_ + std::ssize(patch.positions) > kMaxVertices ||
      triangles_ + std::ssize(patch.triangles) > kMaxTriangles) {
    return Invalid("resolution: the mesh would have over ", kMaxVertices, " vertices or ", kMaxTriangles,
                   " triangles; lower it, or narrow the bounds");
  }
  std::string bytes;
  for (size_t i = 0; i < patch.positions.size(); ++i, ++vertices_) {
    const Vec3 position = patch.positions[i];
    for (int axis = 0; axis < 3; ++axis) {
      if (vertices_ == 0 || position[axis] < least_[axis]) least_[axis] = position[axis];
      if (vertices_ == 0 || position[axis] > most_[axis]) most_[axis] = position[axis];
    }
    AppendVertex(format_, position, colours[i], bytes);
  }
  INR_RETURN_IF_ERROR(Spool(bytes, vertex_spool_));
  for (const Triangle& triangle : patch.triangles) AppendTriangle(format_, triangle, bytes);
  triangles_ += std::ssize(patch.triangles);
  return Spool(bytes, triangle_spool_);
}

absl::Status MeshFile::WriteTo(ByteSink sink) const {
  if (format_ != Request::OBJ) INR_RETURN_IF_ERROR(sink(format_ == Request::PLY ? PlyHeader() : GlbHeader()));
  INR_RETURN_IF_ERROR(vertex_spool_.CopyTo(sink));
  return triangle_spool_.CopyTo(sink);
}

std::string MeshFile::PlyHeader() const {
  return absl::StrCat("ply\nformat binary_little_endian 1.0\nelement vertex ", vertices_,
                      "\nproperty float x\nproperty float y\nproperty float z\n"
                      "property uchar red\nproperty uchar green\nproperty uchar blue\nelement face ",
                      triangles_, "\nproperty list uchar int vertex_indices\nend_header\n");
}

// glTF 2.0, up to the start of the binary chunk's data. The colours have their light in them, so the material is unlit.
std::string MeshFile::GlbHeader() const {
  const int64_t vertex_bytes = vertices_ * kGlbVertexBytes;
  const int64_t index_bytes = triangles_ * int64_t{sizeof(Triangle)};
  const auto list = [](const std::array<float, 3>& v) {
    return std::format("[{},{},{}]", double{v[0]}, double{v[1]}, double{v[2]});
  };
  std::string json = absl::StrCat(
      R"({"asset":{"version":"2.0","generator":"inr"},"extensionsUsed":["KHR_materials_unlit"],)"
      R"("scene":0,"scenes":[{"nodes":[0]}],"nodes":[{"mesh":0}],)"
      R"("meshes":[{"primitives":[{"attributes":{"POSITION":0,"COLOR_0":1},"indices":2,"material":0}]}],)"
      R"("materials":[{"pbrMetallicRoughness":{"metallicFactor":0},"extensions":{"KHR_materials_unlit":{}}}],)",
      std::format(
          R"("accessors":[{{"bufferView":0,"componentType":5126,"type":"VEC3","count":{0},"min":{1},"max":{2}}},)"
          R"({{"bufferView":0,"byteOffset":12,"componentType":5123,"normalized":true,"type":"VEC4","count":{0}}},)"
          R"({{"bufferView":1,"componentType":5125,"type":"SCALAR","count":{3}}}],)",
          vertices_, list(least_), list(most_), 3 * triangles_),
      std::format(
          R"("bufferViews":[{{"buffer":0,"byteLength":{0},"byteStride":{1},"target":34962}},)"
          R"({{"buffer":0,"byteOffset":{0},"byteLength":{2},"target":34963}}],"buffers":[{{"byteLength":{3}}}]}})",
          vertex_bytes, kGlbVertexBytes, index_bytes, vertex_bytes + index_bytes));
  json.resize(RoundUp(std::ssize(json), 4), ' ');
  constexpr uint32_t kFramingBytes = 12 + 8 + 8;
  const auto json_bytes = static_cast<uint32_t>(json.size());
  const auto data_bytes = static_cast<uint32_t>(vertex_bytes + index_bytes);
  std::string header = "glTF";
  Pack(header, uint32_t{2}, kFramingBytes + json_bytes + data_bytes, json_bytes);
  header += "JSON" + json;
  Pack(header, data_bytes, "BIN");  // With its closing zero.
  return header;
}

}  // namespace inr
