#include "server/tasks/task.h"

#include "server/evaluation/measures.h"
#include "server/tasks/image.h"

namespace inr {

double Task::Psnr(double mean_squared_error, double peak) { return inr::Psnr(mean_squared_error, peak); }

std::span<const TaskKind> TaskKinds() {
  static constexpr TaskKind kKinds[] = {
      {"image", MakeImageTask},
  };
  return kKinds;
}

at::Tensor BackpropagatePointwise(const Field& field, const at::Tensor& position, const at::Tensor& target,
                                  double weight, const Backend& backend) {
  if (const std::optional<Chain> chain = field.TrainingChain(backend)) {
    const int64_t estimates = chain->outputs() / target.size(1);
    return BackpropagateSquaredError(*chain, position, estimates == 1 ? target : target.repeat({1, estimates}),
                                     weight / estimates, backend);
  }
  return BackpropagateSquaredError(field.Evaluate({position}, backend).at(Field::kValues), target, weight);
}

}  // namespace inr
