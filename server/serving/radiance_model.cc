#include "server/serving/radiance_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ATen/core/grad_mode.h"
#include "ATen/ops/cat.h"

#include "server/base/status.h"
#include "server/render/tracer.h"
#include "server/scenes/camera.h"
#include "server/scenes/space.h"
#include "server/scenes/views.h"
#include "server/serving/scene_model.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

using kernels::Vec3;

// A surface is where light falls to 1/e within this share of the field's cube.
constexpr double kSurfaceDepth = 1.0 / 48;
// Squares of larger coordinates would overflow.
constexpr float kLargestCoordinate = 1e15F;

absl::Status CheckRows(std::span<const float> numbers, int columns, std::string_view what) {
  const auto bad = std::ranges::find_if(numbers, [](float x) { return !(std::abs(x) < kLargestCoordinate); });
  if (bad != numbers.end())
    return Invalid(what, " must be finite and under 1e15, but row ", (bad - numbers.begin()) / columns, " holds ",
                   *bad);
  for (size_t at = 3; columns == 6 && at < numbers.size(); at += 6) {
    if (numbers[at] == 0 && numbers[at + 1] == 0 && numbers[at + 2] == 0)
      return Invalid(what, ": the direction in row ", at / 6, " is zero");
  }
  return absl::OkStatus();
}

class RadianceModel final : public Model, public SceneModel {
 public:
  RadianceModel(v1::Model description, std::unique_ptr<Parameters> parameters, std::unique_ptr<Field> field,
                const Backend& backend)
      : description_(std::move(description)),
        parameters_(std::move(parameters)),
        owned_(std::move(field)),
        field_(dynamic_cast<const RadianceField&>(*owned_)),
        backend_(backend),
        tracer_(field_, backend) {
    field_.MeasureClearance(backend);
  }

  const v1::Model& description() const override { return description_; }
  int64_t memory_bytes() const override {
    return parameters_->count(&Parameter::stored) * sizeof(float) + description_.SpaceUsedLong();
  }
  const SceneModel* scene() const override { return this; }

  absl::Status Render(const RenderPlan& /*plan*/, int64_t /*first_row*/, std::span<float> /*values*/) const override {
    return absl::FailedPreconditionError("the model is a scene, which is rendered from cameras");
  }

  absl::Status RenderView(const v1::Camera& camera, int64_t first_row, int64_t rows, std::optional<Colour> background,
                          const ViewBuffers& buffers) const override {
    const int64_t pixels = rows * camera.width();
    const auto fits = [&](std::span<float> buffer, int64_t width) {
      return buffer.empty() || std::ssize(buffer) == width * pixels;
    };
    if (!fits(buffers.colour, 3) || !fits(buffers.depth, 1) || !fits(buffers.opacity, 1) || !fits(buffers.normals, 3))
      return absl::InternalError("a buffer does not have the size of the rows that were asked for");
    const kernels::Camera lens = KernelCamera(camera);
    kernels::Space space = field_.space();
    space.near = Near(lens.position);
    kernels::Develop develop = Developer();
    if (background) develop.background = {(*background)[0], (*background)[1], (*background)[2]};
    if (!lens.fisheye) develop.axis = lens.to_world * Vec3{0, 0, 1};
    return InPieces(pixels, tracer_.rays_per_piece(), [&](int64_t first, int64_t count) {
      const Buffer<kernels::Ray> rays(count, backend_);
      Launch(kernels::CastPixels{space, lens, first_row * camera.width() + first, rays.get()}, count, backend_);
      const std::span<float> all[] = {buffers.colour, buffers.depth, buffers.opacity, buffers.normals};
      const std::vector<at::Tensor> outputs =
          Trace(rays, develop, {!all[0].empty(), !all[1].empty(), !all[2].empty(), !all[3].empty()});
      for (int i = 0; i < 4; ++i) {
        if (outputs[i].defined()) Download(outputs[i], all[i].subspan(first * outputs[i].size(1), outputs[i].numel()));
      }
    });
  }

  absl::Status TraceRays(std::span<const float> given, std::span<float> values) const override {
    const int64_t total = std::ssize(given) / 6;
    if (std::ssize(given) != 6 * total || std::ssize(values) != kValuesPerRay * total)
      return Invalid("rays must have 6 numbers each");
    INR_RETURN_IF_ERROR(CheckRows(given, 6, "rays"));
    return InPieces(total, tracer_.rays_per_piece(), [&](int64_t first, int64_t count) {
      const Buffer<float> uploaded(given.subspan(6 * first, 6 * count), backend_);
      std::vector<float> nears(count);
      for (int64_t i = 0; i < count; ++i) {
        const float* origin = &given[6 * (first + i)];
        nears[i] = i > 0 && std::equal(origin, origin + 3, origin - 6) ? nears[i - 1]
                                                                       : Near({origin[0], origin[1], origin[2]});
      }
      const Buffer<float> uploaded_nears(nears, backend_);
      const Buffer<kernels::Ray> rays(count, backend_);
      Launch(kernels::CastGiven{field_.space(), DataOf<Vec3>(uploaded.bytes()), uploaded_nears.get(),
                                field_.ray_radius(), rays.get()},
             count, backend_);
      const std::vector<at::Tensor> outputs = Trace(rays, Developer(), {true, true, true, true});
      Download(at::cat({outputs[0], outputs[2], outputs[1], outputs[3]}, 1),
               values.subspan(kValuesPerRay * first, kValuesPerRay * count));
    });
  }

  absl::Status QueryPoints(std::span<const float> points, int columns, std::span<float> values) const override {
    return Describe(points, columns, kValuesPerPoint, values);
  }

  absl::Status Densities(std::span<const float> points, std::span<float> densities) const override {
    return Describe(points, 3, 1, densities);
  }

  double surface_density() const override {
    const kernels::Space& space = field_.space();
    const Vec3 focus = space.Local(VectorAt(description_.domain().scene().layout().focus()));
    const double in_cube = space.kind == kernels::Space::Kind::kUnbounded ? 4 / kSurfaceDepth : 1 / kSurfaceDepth;
    return in_cube * space.Speed(space.Warp(focus, space.to_local * field_.usual_view()).velocity) / space.unit;
  }

 private:
  absl::Status Answer(std::span<const float> /*points*/, std::span<float> /*values*/,
                      const Question& /*question*/) const override {
    return absl::FailedPreconditionError("the model is a scene, which has no sampled values");
  }

  template <typename Body>
  absl::Status InPieces(int64_t total, int64_t piece, const Body& body) const {
    return Guarded(*backend_.device, backend_.priority, [&] {
      const at::NoGradGuard no_gradients;
      for (int64_t first = 0; first < total; first += piece) body(first, std::min(piece, total - first));
      return absl::OkStatus();
    });
  }

  float Near(kernels::Vec3d origin) const {
    return static_cast<float>(NearAt(description_.domain().scene(), origin) / field_.space().unit);
  }

  kernels::Develop Developer() const {
    return {.background = BackgroundOf(description_.domain().scene().layout()),
            .unit = static_cast<float>(field_.space().unit)};
  }

  // The `wanted` ones of the colour, depth, opacity and normals.
  std::vector<at::Tensor> Trace(const Buffer<kernels::Ray>& rays, kernels::Develop develop,
                                std::array<bool, 4> wanted) const {
    std::vector<at::Tensor> outputs(4);
    for (int i = 0; i < 4; ++i) {
      if (wanted[i]) outputs[i] = Floats({rays.size(), i % 3 == 0 ? 3 : 1}, backend_);
    }
    const Buffer<kernels::Exposure> exposures = tracer_.Expose(rays, wanted[3]);
    develop.rays = rays.get();
    develop.exposures = exposures.get();
    develop.colours = DataOf<Vec3>(outputs[0]);
    develop.depths = DataOf(outputs[1]);
    develop.opacities = DataOf(outputs[2]);
    develop.normals = DataOf<Vec3>(outputs[3]);
    Launch(develop, rays.size(), backend_);
    return outputs;
  }

  absl::Status Describe(std::span<const float> given, int columns, int per_point, std::span<float> values) const {
    if ((columns != 3 && columns != 6) || given.size() / columns * per_point != values.size() ||
        given.size() % columns != 0)
      return Invalid("points must have 3 or 6 numbers each");
    INR_RETURN_IF_ERROR(CheckRows(given, columns, "points"));
    return InPieces(std::ssize(given) / columns, tracer_.points_per_piece(), [&](int64_t first, int64_t count) {
      const Buffer<float> uploaded(given.subspan(columns * first, columns * count), backend_);
      const at::Tensor positions = Floats({count, 3}, backend_), views = Floats({count, 3}, backend_),
                       gains = Floats({count}, backend_);
      Launch(kernels::LocatePoints{field_.space(), DataOf<Vec3>(uploaded.bytes()), columns == 6, field_.usual_view(),
                                   DataOf<Vec3>(positions), DataOf<Vec3>(views), DataOf(gains)},
             count, backend_);
      const StagePass& pass = tracer_.scene();
      const Points points = field_.PointsAt(positions, per_point > 1 ? views : at::Tensor(), backend_);
      const at::Tensor geometry = pass.Geometry(points);
      const at::Tensor colours = per_point > 1 ? pass.Colours(points, geometry) : at::Tensor();
      const at::Tensor answers = Floats({count, per_point}, backend_);
      Launch(kernels::DescribePoints{field_.occupancy(), field_.density(), DataOf<Vec3>(positions), DataOf(gains),
                                     DataOf(geometry), pass.stage().features(), DataOf<Vec3>(colours), DataOf(answers)},
             count, backend_);
      Download(answers, values.subspan(per_point * first, per_point * count));
    });
  }

  v1::Model description_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<Field> owned_;
  const RadianceField& field_;
  Backend backend_;
  Tracer tracer_;
};

}  // namespace

std::shared_ptr<const Model> MakeRadianceModel(v1::Model description, std::unique_ptr<Parameters> parameters,
                                               std::unique_ptr<Field> field, const Backend& backend) {
  return std::make_shared<RadianceModel>(std::move(description), std::move(parameters), std::move(field), backend);
}

}  // namespace inr
