#include "server/api/point_queries.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"

#include "server/api/render_stream.h"
#include "server/api/request_checks.h"
#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/serving/scene_model.h"

namespace inr {
namespace {

// A large query looks for its caller after this many points.
constexpr int64_t kPointsPerPiece = int64_t{1} << 17;
// The same for derivatives and rays, which take ten times as long or more.
constexpr int64_t kSlowRowsPerPiece = int64_t{1} << 13;

// A request's array, and what each of its rows becomes.
struct Rows {
  std::string_view field;
  const v1::Tensor& tensor;
  std::vector<int64_t> columns;  // The numbers that are allowed.
  std::vector<int64_t> answer_shape;
  int64_t per_piece;
};

absl::Status Check(const Rows& rows) {
  const v1::Tensor& tensor = rows.tensor;
  if (tensor.shape_size() != 2 || tensor.shape(0) < 0 || std::ranges::count(rows.columns, tensor.shape(1)) == 0) {
    return Invalid(rows.field, ".shape: [", absl::StrJoin(tensor.shape(), ", "), "] must be [N, ",
                   absl::StrJoin(rows.columns, "] or [N, "), "]");
  }
  const int64_t count = tensor.shape(0);
  if (std::ssize(tensor.data()) != SaturatingProduct({count, tensor.shape(1), sizeof(float)})) {
    return Invalid(rows.field, ".data: ", tensor.data().size(), " bytes are not ", count, " x ", tensor.shape(1),
                   " float32 values");
  }
  const int64_t most = kMaxFloatBytes / (SaturatingProduct(rows.answer_shape) * int64_t{sizeof(float)});
  if (count > most) {
    return Invalid(rows.field, ": the answer for ", count, " ", rows.field,
                   " would not fit in a message; stream them with StreamQuery, at most ", most, " at a time");
  }
  return absl::OkStatus();
}

absl::Status AnswerRows(const Caller& caller, const Rows& rows, v1::Tensor& answer,
                        absl::FunctionRef<absl::Status(std::span<const float>, std::span<float>)> answer_piece) {
  INR_RETURN_IF_ERROR(Check(rows));
  const int64_t count = rows.tensor.shape(0);
  const int64_t columns = rows.tensor.shape(1);
  const int64_t per_row = SaturatingProduct(rows.answer_shape);
  answer.clear_shape();
  answer.add_shape(count);
  answer.mutable_shape()->Add(rows.answer_shape.begin(), rows.answer_shape.end());
  const std::span given(reinterpret_cast<const float*>(rows.tensor.data().data()), count * columns);
  const std::span values = FloatsIn(*answer.mutable_data(), count * per_row);
  // Even with no rows there is one piece, so that the question is checked.
  for (int64_t first = 0; first == 0 || first < count; first += rows.per_piece) {
    if (first > 0) INR_RETURN_IF_ERROR(caller.CheckActive());
    const int64_t size = std::min(rows.per_piece, count - first);
    INR_RETURN_IF_ERROR(
        answer_piece(given.subspan(first * columns, size * columns), values.subspan(first * per_row, size * per_row)));
  }
  return absl::OkStatus();
}

absl::Status AnswerScene(const Caller& caller, const SceneModel& scene, const v1::QueryRequest& request,
                         v1::Tensor& answer) {
  if (request.derivative() != v1::QueryRequest::DERIVATIVE_UNSPECIFIED)
    return Invalid("derivative: a scene has none; the answer for rays includes normals");
  if (request.has_level()) return Invalid("level: a scene has no levels of detail");
  if (request.has_rays() == request.has_points()) return Invalid("set either points or rays");
  if (request.has_rays()) {
    return AnswerRows(caller, {"rays", request.rays(), {6}, {SceneModel::kValuesPerRay}, kSlowRowsPerPiece}, answer,
                      [&](auto rays, auto values) { return scene.TraceRays(rays, values); });
  }
  return AnswerRows(
      caller, {"points", request.points(), {3, 6}, {SceneModel::kValuesPerPoint}, kPointsPerPiece}, answer,
      [&](auto points, auto values) { return scene.QueryPoints(points, request.points().shape(1), values); });
}

}  // namespace

absl::Status AnswerQuery(const Caller& caller, const Model& model, const v1::QueryRequest& request,
                         v1::Tensor& answer) {
  if (model.scene() != nullptr) return AnswerScene(caller, *model.scene(), request, answer);
  if (request.has_rays()) return absl::FailedPreconditionError("rays: the model is not of a scene; give points");
  if (!v1::QueryRequest::Derivative_IsValid(request.derivative()))
    return Invalid("derivative: ", request.derivative(), " is not a derivative");
  const Question question{.derivative = request.derivative(), .level = LevelOf(request)};
  const v1::Domain& domain = model.description().domain();
  const bool plain = question.derivative == v1::QueryRequest::DERIVATIVE_UNSPECIFIED;
  Rows rows{"points",
            request.points(),
            {domain.size_size()},
            {domain.channels()},
            plain ? kPointsPerPiece : kSlowRowsPerPiece};
  if (question.derivative == v1::QueryRequest::GRADIENT) rows.answer_shape.push_back(domain.size_size());
  return AnswerRows(caller, rows, answer,
                    [&](auto points, auto values) { return model.Query(points, values, question); });
}

}  // namespace inr
