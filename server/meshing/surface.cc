#include "server/meshing/surface.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/meshing/cube_cases.h"

namespace inr {
namespace {

using kernels::Vec3;
using kernels::Vec3d;

// A vertex stays this share of a cell away from the samples, which keeps it apart from its neighbours.
constexpr double kLeastMargin = 0.005;
// A crossing is narrowed this often before it is interpolated, since a field may be far from linear, or jump.
constexpr int kBisections = 3;

// The samples of one height, inside a border of outside ones. The planes below and above the box are all border.
struct Plane {
  std::vector<float> values;
  // Per row: the inside samples are all from `first` to `last`.
  struct Span {
    int first = std::numeric_limits<int>::max();
    int last = -1;
  };
  std::vector<Span> inside;
  // The vertices on the edges from each sample along x, along y, and down to the plane before.
  std::array<std::vector<uint32_t>, 3> vertices;
};

// Where the surface cuts an edge, between two shares of it.
struct Crossing {
  std::array<int, 3> from;
  int axis;
  std::array<float, 2> shares;
  std::array<float, 2> values;
};

class Extractor {
 public:
  Extractor(const SurfaceLattice& lattice, ScalarField field) : lattice_(lattice), field_(field) {}

  absl::Status Prepare() {
    if (lattice_.resolution < 1 || lattice_.resolution > SurfaceLattice::kMaxResolution)
      return Invalid("resolution: ", lattice_.resolution, " must be from 1 to ", SurfaceLattice::kMaxResolution);
    const Vec3d extent = lattice_.upper - lattice_.lower;
    for (int axis = 0; axis < 3; ++axis) {
      const double farthest = std::max(std::abs(lattice_.lower[axis]), std::abs(lattice_.upper[axis]));
      if (!(extent[axis] > 1e-15 && farthest < 1e15))
        return Invalid("bounds: each axis must have a finite range that rises");
      const double share = extent[axis] / std::max({extent.x, extent.y, extent.z});
      cells_[axis] = std::max(1, static_cast<int>(std::lround(lattice_.resolution * share)));
      cell_[axis] = extent[axis] / cells_[axis];
      margin_ = std::max(margin_, 2 * farthest * std::numeric_limits<float>::epsilon() / cell_[axis]);
    }
    if (margin_ > 0.5) return Invalid("resolution: the cells are too small for float32 this far from the origin");
    stride_ = cells_[0] + 2;
    for (Plane* plane : {&below_, &above_}) {
      plane->values.assign(Index(0, cells_[1] + 2), 1);
      plane->inside.resize(cells_[1] + 2);
      for (std::vector<uint32_t>& vertices : plane->vertices) vertices.resize(plane->values.size());
    }
    return absl::OkStatus();
  }

  absl::Status Run(absl::FunctionRef<absl::Status(const SurfacePatch&)> take) {
    for (int z = 1; z <= cells_[2] + 1; ++z) {
      std::swap(below_, above_);
      INR_RETURN_IF_ERROR(Sample(z));
      crossings_.clear();
      FindCrossings(z, 2);
      // The vertices in the upper plane wait for the next layer's triangles, which complete their normals.
      const size_t complete = positions_.size() + crossings_.size();
      FindCrossings(z, 0);
      FindCrossings(z, 1);
      INR_RETURN_IF_ERROR(PlaceVertices());
      Triangulate();
      for (size_t i = 0; i < complete; ++i) {
        normals_[i] = Normalized(normals_[i].As<double>()).As<float>();
        if (Length(normals_[i]) == 0) normals_[i] = {0, 0, 1};
      }
      INR_RETURN_IF_ERROR(
          take({std::span(positions_).first(complete), std::span(normals_).first(complete), triangles_}));
      positions_.erase(positions_.begin(), positions_.begin() + complete);
      normals_.erase(normals_.begin(), normals_.begin() + complete);
      first_vertex_ += complete;
    }
    return absl::OkStatus();
  }

 private:
  size_t Index(int x, int y) const { return static_cast<size_t>(y) * stride_ + x; }

  // Samples 1 to cells_ are in the box.
  float Coordinate(int axis, double sample) const { return lattice_.lower[axis] + (sample - 0.5) * cell_[axis]; }

  Vec3 Position(const Crossing& crossing, double share) const {
    const auto along = [&](int axis) {
      return Coordinate(axis, crossing.from[axis] + (axis == crossing.axis ? share : 0));
    };
    return {along(0), along(1), along(2)};
  }

  // From points_ to answers_.
  absl::Status Ask() {
    static_assert(sizeof(Vec3) == 3 * sizeof(float));
    answers_.resize(points_.size());
    const std::span coordinates(reinterpret_cast<const float*>(points_.data()), 3 * points_.size());
    for (int64_t first = 0; first < std::ssize(points_); first += lattice_.points_per_call) {
      const int64_t count = std::min(lattice_.points_per_call, std::ssize(points_) - first);
      INR_RETURN_IF_ERROR(field_(coordinates.subspan(3 * first, 3 * count), std::span(answers_).subspan(first, count)));
    }
    return absl::OkStatus();
  }

  absl::Status Sample(int z) {
    std::ranges::fill(above_.inside, Plane::Span());
    if (z > cells_[2]) {
      std::ranges::fill(above_.values, 1);
      return absl::OkStatus();
    }
    const int width = cells_[0];
    const int band_rows = static_cast<int>(std::clamp<int64_t>(lattice_.points_per_call / width, 1, cells_[1]));
    for (int top = 1; top <= cells_[1]; top += band_rows) {
      const int rows = std::min(band_rows, cells_[1] + 1 - top);
      points_.resize(static_cast<size_t>(rows) * width);
      for (int row = 0; row < rows; ++row) {
        const Vec3 start = {0, Coordinate(1, top + row), Coordinate(2, z)};
        for (int x = 0; x < width; ++x) points_[row * width + x] = {Coordinate(0, x + 1), start.y, start.z};
      }
      INR_RETURN_IF_ERROR(Ask());
      for (int row = 0; row < rows; ++row) {
        const float* values = &answers_[static_cast<size_t>(row) * width];
        std::copy_n(values, width, &above_.values[Index(1, top + row)]);
        Plane::Span& span = above_.inside[top + row];
        for (int x = 0; x < width; ++x) {
          if (values[x] < 0) span = {std::min(span.first, x + 1), x + 1};
        }
      }
    }
    return absl::OkStatus();
  }

  // Calls visit(x, y) with the lowest corner of each cell between the planes that may have a corner inside.
  template <typename Visit>
  void ForEachCell(const Visit& visit) const {
    for (int y = 0; y <= cells_[1]; ++y) {
      const auto spans = {below_.inside[y], below_.inside[y + 1], above_.inside[y], above_.inside[y + 1]};
      const int last = std::ranges::max(spans, {}, &Plane::Span::last).last;
      for (int x = std::ranges::min(spans, {}, &Plane::Span::first).first - 1; x <= last; ++x) visit(x, y);
    }
  }

  // On the edges along x or y in the upper plane, or along z up to it.
  void FindCrossings(int z, int axis) {
    const float* starts = (axis == 2 ? below_ : above_).values.data();
    const float* ends = above_.values.data() + (axis == 0 ? 1 : axis == 1 ? stride_ : 0);
    ForEachCell([&](int x, int y) {
      const size_t at = Index(x, y);
      if ((starts[at] < 0) == (ends[at] < 0)) return;
      above_.vertices[axis][at] = first_vertex_ + positions_.size() + crossings_.size();
      Crossing& crossing =
          crossings_.emplace_back(Crossing{{x, y, axis == 2 ? z - 1 : z}, axis, {0, 1}, {starts[at], ends[at]}});
      // The side of the box is halfway to the border.
      if (crossing.from[axis] == 0 || crossing.from[axis] == cells_[axis]) crossing.shares = {0.5F, 0.5F};
    });
  }

  absl::Status PlaceVertices() {
    const auto middle = [](const Crossing& crossing) { return (crossing.shares[0] + crossing.shares[1]) / 2; };
    for (int round = 0; round < kBisections; ++round) {
      points_.clear();
      for (const Crossing& crossing : crossings_) points_.push_back(Position(crossing, middle(crossing)));
      INR_RETURN_IF_ERROR(Ask());
      for (size_t i = 0; i < crossings_.size(); ++i) {
        Crossing& crossing = crossings_[i];
        const int end = (answers_[i] < 0) == (crossing.values[0] < 0) ? 0 : 1;
        crossing.shares[end] = middle(crossing);
        crossing.values[end] = answers_[i];
      }
    }
    for (const Crossing& crossing : crossings_) {
      const auto [start, end] = crossing.values;
      const float zero = std::isfinite(start - end) ? start / (start - end) : 0.5F;
      const double share = std::lerp(crossing.shares[0], crossing.shares[1], zero);
      positions_.push_back(Position(crossing, std::clamp(share, margin_, 1 - margin_)));
    }
    normals_.resize(positions_.size());
    return absl::OkStatus();
  }

  void Triangulate() {
    const std::array<CubeTriangles, 256>& cases = CubeCases();
    const auto per_cell = static_cast<float>(1 / cell_[0]);
    triangles_.clear();
    ForEachCell([&](int x, int y) {
      const auto index_of = [&](int corner) { return Index(x + (corner & 1), y + (corner >> 1 & 1)); };
      unsigned inside = 0;
      for (int corner = 0; corner < 8; ++corner)
        inside |= ((corner < 4 ? below_ : above_).values[index_of(corner)] < 0 ? 1U : 0U) << corner;
      for (const std::array<CubeEdge, 3>& edges : cases[inside]) {
        Triangle& triangle = triangles_.emplace_back();
        std::ranges::transform(edges, triangle.begin(), [&](CubeEdge edge) {
          return (edge.corner < 4 && edge.axis != 2 ? below_ : above_).vertices[edge.axis][index_of(edge.corner)];
        });
        const auto side = [&](int i) {
          return (positions_[triangle[i] - first_vertex_] - positions_[triangle[0] - first_vertex_]) * per_cell;
        };
        const Vec3 area = Cross(side(1), side(2));
        for (const uint32_t vertex : triangle)
          normals_[vertex - first_vertex_] = normals_[vertex - first_vertex_] + area;
      }
    });
  }

  const SurfaceLattice& lattice_;
  ScalarField field_;
  std::array<int, 3> cells_{};
  std::array<double, 3> cell_{};
  double margin_ = kLeastMargin;
  int stride_ = 0;

  Plane below_;
  Plane above_;
  std::vector<Vec3> points_;
  std::vector<float> answers_;
  std::vector<Crossing> crossings_;
  // Of the vertices that have not been passed on.
  uint32_t first_vertex_ = 0;
  std::vector<Vec3> positions_;
  std::vector<Vec3> normals_;
  std::vector<Triangle> triangles_;
};

}  // namespace

absl::Status ExtractSurface(const SurfaceLattice& lattice, ScalarField field,
                            absl::FunctionRef<absl::Status(const SurfacePatch&)> take) {
  Extractor extractor(lattice, field);
  INR_RETURN_IF_ERROR(extractor.Prepare());
  return extractor.Run(take);
}

}  // namespace inr
