#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "ATen/core/Tensor.h"
#include "inr/v1/options.pb.h"

#include "server/base/signal.h"
#include "server/evaluation/scoring.h"
#include "server/networks/field.h"
#include "server/serving/model.h"
#include "server/tensors/uploaded.h"

namespace inr {

// One training step. Whatever a task draws at random is a function of `seed` and `index`.
struct Step {
  const Uploaded<int64_t>& index;  // One number, from 0.
  uint64_t seed;
  int64_t batch_size;
  Backend backend;
};

// Turns a field into a loss.
class Task {
 public:
  virtual ~Task() = default;

  // Called before each step, and never recorded. `progress` is the share of the budget that is spent.
  virtual void BeforeStep(const Step& /*step*/, double /*progress*/) {}
  // Adds the gradient of one batch's loss to the field's parameters, and returns that loss as a scalar.
  virtual at::Tensor Backpropagate(const Field& field, const Step& step) = 0;

  // Whether Backpropagate can be recorded once and replayed: it has fixed shapes, never waits for the device, and reads
  // the step's index only there.
  virtual bool replayable() const { return false; }

  // Tensors that change as the task trains. A checkpoint saves them, and resuming writes into them.
  virtual NamedTensors state() const { return {}; }

  // The PSNR in dB that a loss stands for.
  virtual double PsnrOfLoss(double loss) const { return Psnr(loss, 1); }

  // At most 200 dB, so that a perfect fit has a finite score.
  static double Psnr(double mean_squared_error, double peak);
};

// A task that fits a user's signal, and can score a finished model against it.
class SignalTask : public Task {
 public:
  // Of the model. Like Observed() and the loss, it owes nothing to held-out samples.
  virtual const v1::Domain& domain() const = 0;
  // As FieldStart::observed returns it.
  virtual at::Tensor Observed() const = 0;

  // Called once the field has started, and before a checkpoint is restored. The field outlives the last step.
  virtual void Start(const Field& /*field*/, bool /*continued*/) {}

  // The probe is a fixed few of the held-out samples. It is empty if there are none.
  virtual int64_t probe_size() const = 0;
  virtual double ProbePsnr(const Field& field, const Backend& backend) const = 0;

  // For the training and the held-out samples. The task and `model` must outlive it.
  virtual std::unique_ptr<Scoring> ScorerOf(const Model& model) const = 0;
};

struct TaskOptions {
  v1::FitOptions fit;
  // The domain of the model whose weights the fit starts from, or null. It is not kept.
  const v1::Domain* start = nullptr;
};

struct TaskKind {
  std::string_view name;
  bool of_scenes;
  std::unique_ptr<SignalTask> (*make)(Signal signal, const Backend& backend, const TaskOptions& options);
};

// Every task. The first that suits a signal is its default.
std::span<const TaskKind> TaskKinds();

// A field's squared error over a batch that comes in chunks, as SquaredError is a Chain's. Takes the shortcut if it
// can.
class PointwiseLoss {
 public:
  PointwiseLoss(const Field& field, const Backend& backend);

  void Add(const at::Tensor& position, const at::Tensor& target, double weight);
  at::Tensor Finish();

 private:
  const Field& field_;
  Backend backend_;
  std::optional<SquaredError> shortcut_;
  at::Tensor loss_;
};

}  // namespace inr
