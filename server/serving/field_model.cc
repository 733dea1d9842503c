#include "server/serving/field_model.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>
#include <vector>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/networks/domain.h"
#include "server/serving/packing.h"
#include "server/serving/predictor.h"
#include "server/serving/renderer.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

class FieldModel final : public Model {
 public:
  FieldModel(v1::Model description, std::unique_ptr<Parameters> parameters, std::unique_ptr<Field> field,
             const Backend& backend)
      : description_(std::move(description)),
        parameters_(std::move(parameters)),
        field_(std::move(field)),
        predictor_(*field_, description_.domain(), backend) {}

  const v1::Model& description() const override { return description_; }

  int64_t memory_bytes() const override { return parameters_->count() * sizeof(float) + description_.SpaceUsedLong(); }

  absl::Status Query(std::span<const float> points, std::span<float> values) const override {
    const int dimensions = description_.domain().size_size();
    const int channels = description_.domain().channels();
    const int64_t count = std::ssize(points) / dimensions;
    if (std::ssize(points) != count * dimensions || std::ssize(values) != count * channels) {
      return Invalid("points must have ", dimensions, " coordinates each");
    }
    return Guarded(*predictor_.backend().device, predictor_.backend().priority, [&] {
      std::atomic<bool> finite = true;
      predictor_.ForEachPiece(count, [&](int64_t first, int64_t size) {
        thread_local std::vector<float> inside;
        inside.resize(std::max<size_t>(inside.size(), size * dimensions));
        if (!kernels::Rescale({.lowest = 0, .highest = 1}, &points[first * dimensions], size * dimensions,
                              inside.data()))
          finite = false;
        predictor_.Predict(inside.data(), size, &values[first * channels]);
      });
      if (finite) return absl::OkStatus();
      const auto bad = std::ranges::find_if(points, [](float x) { return !std::isfinite(x); });
      return Invalid("points must be finite, but point ", (bad - points.begin()) / dimensions, " has the coordinate ",
                     *bad);
    });
  }

  absl::Status Render(const RenderPlan& plan, int64_t first_row, std::span<float> values) const override {
    const int64_t rows = std::ssize(values) / plan.row_values();
    if (plan.channels != description_.domain().channels() || rows * plan.row_values() != std::ssize(values) ||
        first_row < 0 || first_row + rows > plan.y.size) {
      return absl::InternalError("the rows that were asked for are not in the render");
    }
    return Guarded(*predictor_.backend().device, predictor_.backend().priority, [&] {
      RenderRows(predictor_, description_.domain(), plan, first_row, values);
      return absl::OkStatus();
    });
  }

 private:
  v1::Model description_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<Field> field_;
  Predictor predictor_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const ModelFile& file, const Backend& backend) {
  auto parameters = std::make_unique<Parameters>();
  std::unique_ptr<Field> field = MakeField(file.description.options(), ShapeOf(file.description.domain()), *parameters);
  if (parameters->count() > limits::kTrainedParameters) {
    return Invalid("it unpacks to ", parameters->count(), " parameters, and the limit is ", limits::kTrainedParameters);
  }
  INR_RETURN_IF_ERROR(Unpack(file.packed, *parameters));
  parameters->MoveTo(backend.memory());
  return std::make_shared<FieldModel>(file.description, std::move(parameters), std::move(field), backend);
}

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(std::string_view file, const Device& device) {
  absl::StatusOr<std::shared_ptr<const Model>> model =
      Guarded(device, Device::Priority::kQuery, [&]() -> absl::StatusOr<std::shared_ptr<const Model>> {
        INR_ASSIGN_OR_RETURN(const ModelFile contents, ReadModelFile(file));
        return BuildModel(contents, {Form::kFused, &device, Device::Priority::kQuery});
      });
  if (!model.ok()) return Annotate(model.status(), "model file");
  return model;
}

}  // namespace inr
