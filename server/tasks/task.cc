#include "server/tasks/task.h"

#include "server/evaluation/measures.h"
#include "server/tasks/image.h"
#include "server/tasks/radiance.h"

namespace inr {

double Task::Psnr(double mean_squared_error, double peak) { return inr::Psnr(mean_squared_error, peak); }

std::span<const TaskKind> TaskKinds() {
  static constexpr TaskKind kKinds[] = {
      {"image", false, MakeImageTask},
      {"radiance", true, MakeRadianceTask},
  };
  return kKinds;
}

PointwiseLoss::PointwiseLoss(const Field& field, const Backend& backend) : field_(field), backend_(backend) {
  if (std::optional<Chain> chain = field.TrainingChain(backend)) shortcut_.emplace(*std::move(chain), backend);
}

void PointwiseLoss::Add(const at::Tensor& position, const at::Tensor& target, double weight) {
  if (shortcut_) return shortcut_->Add(position, target, weight);
  const at::Tensor part =
      BackpropagateSquaredError(field_.Evaluate({position}, backend_).at(Field::kValues), target, weight);
  loss_ = loss_.defined() ? loss_.add(part) : part;
}

at::Tensor PointwiseLoss::Finish() { return shortcut_ ? shortcut_->Finish() : loss_; }

}  // namespace inr
