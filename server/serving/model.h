// A stored model, loaded and ready to answer. Free of LibTorch headers, and no call throws.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"
#include "inr/v1/query.pb.h"

#include "server/serving/render_plan.h"
#include "server/tensors/device.h"

namespace inr {

// What a query asks at each of its points.
struct Question {
  v1::QueryRequest::Derivative derivative = v1::QueryRequest::DERIVATIVE_UNSPECIFIED;
  std::optional<int> level;  // Of detail. Unset: the finest.

  int values_per_point(const v1::Domain& domain) const {
    return domain.channels() * (derivative == v1::QueryRequest::GRADIENT ? domain.size_size() : 1);
  }
};

class SceneModel;

// Immutable and thread-safe. Work runs at query priority. On a CPU, a small query stays on the calling thread.
class Model {
 public:
  // `file` may come from anyone, and is not kept. INVALID_ARGUMENT says what is wrong with it. `device` must outlive
  // the model.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(std::string_view file, const Device& device);
  virtual ~Model() = default;

  // As recorded in the file: no name, size, labels or times.
  virtual const v1::Model& description() const = 0;
  virtual int64_t memory_bytes() const = 0;

  // Null unless it is a radiance field, for which Query and Render are FAILED_PRECONDITION.
  virtual const SceneModel* scene() const { return nullptr; }

  // Reads N x d coordinates and writes N x channels values, or N x channels x d for a gradient. INVALID_ARGUMENT if a
  // coordinate is not finite or the level does not exist; FAILED_PRECONDITION for the Laplacian of a model with kinks.
  // The question is checked even if there are no points.
  absl::Status Query(std::span<const float> points, std::span<float> values, const Question& question = {}) const {
    return Answer(points, values, question);
  }

  // Fills `values` with whole rows of `plan`, from `first_row` on. How a render is cut into bands does not change it.
  virtual absl::Status Render(const RenderPlan& plan, int64_t first_row, std::span<float> values) const = 0;

 private:
  virtual absl::Status Answer(std::span<const float> points, std::span<float> values,
                              const Question& question) const = 0;
};

}  // namespace inr
