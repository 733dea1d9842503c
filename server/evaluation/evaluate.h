// Compares a model with a truth that its fit never saw. Free of LibTorch headers, and no call throws.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "inr/v1/model.pb.h"

#include "server/base/array.h"
#include "server/base/signal.h"
#include "server/evaluation/scoring.h"
#include "server/serving/model.h"
#include "server/tensors/device.h"

namespace inr {

struct EvaluationOptions {
  bool score_gradients = false;
  std::optional<int> level;  // Of detail. Unset: the finest.
  bool with_figures = false;
};

// As v1::Figures describes them. The pictures are 8-bit, and height x width x channels. The first two have the
// reference's channels, and the others three.
struct Figures {
  Array reference;
  Array reconstruction;
  Array error_map;
  Array reference_spectrum;
  Array spectrum;
  double energy_outside_band = 0;
};

struct Evaluation {
  v1::Score score;
  std::optional<Figures> figures;
};

// INVALID_ARGUMENT unless the reference has the model's axes and channels, or both are scenes. Its size is free.
absl::Status CheckReference(const v1::Domain& model, const v1::Domain& reference);

// Against all of a picture, or the views that a scene holds out, or all of them if it holds none out. `reference` has
// passed CheckReference. It and `model` must outlive the result. Throws std::invalid_argument if all of it is masked.
std::unique_ptr<Scoring> ReferenceScoring(const Model& model, const Signal& reference, Compute compute);

// Works in bounded memory, at query priority. `check_active` is called between pieces, and its error ends the work.
absl::StatusOr<Evaluation> Evaluate(const Model& model, const Signal& reference, const EvaluationOptions& options,
                                    const Device& device, absl::FunctionRef<absl::Status()> check_active);

}  // namespace inr
