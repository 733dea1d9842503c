#include "server/serving/field_model.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/networks/domain.h"
#include "server/render/radiance_field.h"
#include "server/serving/packing.h"
#include "server/serving/predictor.h"
#include "server/serving/radiance_model.h"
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
        finest_(*field_, description_.domain(), backend) {
    DescribeLevels(*field_, description_);
  }

  const v1::Model& description() const override { return description_; }

  int64_t memory_bytes() const override {
    // The Chains of all the coarser levels are taken to be as large as the finest's.
    const int64_t levels = description_.levels().empty() ? 0 : 2 * finest_.chain_bytes();
    return parameters_->count(&Parameter::stored) * sizeof(float) + levels + description_.SpaceUsedLong();
  }

  absl::Status Render(const RenderPlan& plan, int64_t first_row, std::span<float> values) const override {
    const int64_t rows = std::ssize(values) / plan.row_values();
    if (plan.channels != description_.domain().channels() || rows * plan.row_values() != std::ssize(values) ||
        first_row < 0 || first_row + rows > plan.y.size) {
      return absl::InternalError("the rows that were asked for are not in the render");
    }
    INR_RETURN_IF_ERROR(CheckLevel(description_, plan.level));
    return Guarded(*backend().device, backend().priority, [&] {
      RenderRows(PredictorFor({.level = plan.level}), description_.domain(), plan, first_row, values);
      return absl::OkStatus();
    });
  }

 private:
  const Backend& backend() const { return finest_.backend(); }

  absl::Status Check(const Question& question) const {
    if (!v1::QueryRequest::Derivative_IsValid(question.derivative)) {
      return Invalid("derivative is ", question.derivative, ", but must be GRADIENT, LAPLACIAN or unset");
    }
    if (question.derivative == v1::QueryRequest::LAPLACIAN) {
      if (const std::string kinks = field_->kinks(); !kinks.empty()) return absl::FailedPreconditionError(kinks);
    }
    return CheckLevel(description_, question.level);
  }

  // Each is made on first use, and kept.
  const Predictor& PredictorFor(const Question& question) const {
    const std::optional<int> level = question.level == description_.levels_size() - 1 ? std::nullopt : question.level;
    Backend wanted = backend();
    // A Chain's own tensors may be computed, and derivatives want those in float32 too.
    if (question.derivative != v1::QueryRequest::DERIVATIVE_UNSPECIFIED &&
        (wanted.arithmetic == Arithmetic::kHalf || wanted.device->is_gpu())) {
      wanted.arithmetic = Arithmetic::kSingle;
    }
    if (!level && wanted.arithmetic == backend().arithmetic) return finest_;
    const absl::MutexLock lock(mutex_);
    return others_.try_emplace({level, wanted.arithmetic}, *field_, description_.domain(), wanted, level).first->second;
  }

  absl::Status Answer(std::span<const float> points, std::span<float> values, const Question& question) const override {
    INR_RETURN_IF_ERROR(Check(question));
    const int dimensions = description_.domain().size_size();
    const int per_point = question.values_per_point(description_.domain());
    const int64_t count = std::ssize(points) / dimensions;
    if (std::ssize(points) != count * dimensions || std::ssize(values) != count * per_point) {
      return Invalid("points must have ", dimensions, " coordinates each");
    }
    if (count == 0) return absl::OkStatus();
    return Guarded(*backend().device, backend().priority, [&] {
      const Predictor& predictor = PredictorFor(question);
      std::atomic<bool> finite = true;
      const auto answer = [&](int64_t first, int64_t size) {
        thread_local std::vector<float> inside;
        inside.resize(std::max<size_t>(inside.size(), size * dimensions));
        if (!kernels::Rescale({.lowest = 0, .highest = 1}, &points[first * dimensions], size * dimensions,
                              inside.data())) {
          finite = false;
        } else if (question.derivative == v1::QueryRequest::DERIVATIVE_UNSPECIFIED) {
          predictor.Predict(inside.data(), size, &values[first * per_point]);
        } else {
          predictor.Differentiate(question.derivative, inside.data(), size, &values[first * per_point]);
        }
      };
      predictor.ForEachPiece(count, answer, question.derivative);
      if (finite) return absl::OkStatus();
      const auto bad = std::ranges::find_if(points, [](float x) { return !std::isfinite(x); });
      return Invalid("points must be finite, but point ", (bad - points.begin()) / dimensions, " has the coordinate ",
                     *bad);
    });
  }

  v1::Model description_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<Field> field_;
  Predictor finest_;
  mutable absl::Mutex mutex_;
  mutable std::map<std::pair<std::optional<int>, Arithmetic>, Predictor> others_ ABSL_GUARDED_BY(mutex_);
};

Arithmetic ArithmeticOf(const v1::Model& description) {
  if (description.answers_in_bfloat16()) return Arithmetic::kHalf;
  return description.options().training().arithmetic() == v1::TrainingOptions::SINGLE ? Arithmetic::kSingle
                                                                                      : Arithmetic::kNative;
}

}  // namespace

std::unique_ptr<Field> MakeFieldOn(const v1::Domain& domain, const v1::FitOptions& options, Parameters& parameters) {
  if (domain.has_scene()) return std::make_unique<RadianceField>(options, domain, parameters);
  return MakeField(options, ShapeOf(domain), parameters);
}

void DescribeLevels(const Field& field, v1::Model& description) {
  description.clear_levels();
  for (const std::vector<double>& band : field.bands()) {
    description.add_levels()->mutable_band()->Assign(band.begin(), band.end());
  }
}

absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const ModelFile& file, Backend backend) {
  backend.arithmetic = ArithmeticOf(file.description);
  const v1::Domain& domain = file.description.domain();
  if (domain.has_scene()) backend.device = &backend.device->for_scenes();
  auto parameters = std::make_unique<Parameters>();
  std::unique_ptr<Field> field = MakeFieldOn(domain, file.description.options(), *parameters);
  if (const int64_t count = parameters->count(&Parameter::stored); count > limits::kTrainedParameters) {
    return Invalid("it unpacks to ", count, " parameters, and the limit is ", limits::kTrainedParameters);
  }
  INR_RETURN_IF_ERROR(Unpack(file.packed, *parameters));
  parameters->MoveTo(backend.memory());
  if (domain.has_scene()) return MakeRadianceModel(file.description, std::move(parameters), std::move(field), backend);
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
