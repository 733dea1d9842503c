#include "server/training/fit.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/time/clock.h"

#include "server/base/status.h"
#include "server/networks/domain.h"
#include "server/networks/option_fields.h"
#include "server/serving/field_model.h"
#include "server/serving/packing.h"
#include "server/tensors/guarded.h"
#include "server/tensors/safetensors.h"
#include "server/training/trainer.h"

namespace inr {
namespace {

constexpr char kCheckpointKey[] = "inr.checkpoint";
constexpr char kCheckpointVersion[] = "1";

// Whether to score the weights against a target after `step`: every step at first, then about every eighth of the
// steps so far. It depends on the step alone, so that a resumed fit stops where an unbroken one does.
int64_t CheckInterval(int64_t step) { return std::max<int64_t>(1, std::bit_floor(static_cast<uint64_t>(step)) / 8); }
bool IsCheckStep(int64_t step) { return step % CheckInterval(step) == 0; }
int64_t StepsToNextCheck(int64_t step) { return CheckInterval(step) - step % CheckInterval(step); }

class FieldFit final : public Fit {
 public:
  FieldFit(v1::FitOptions options, const TaskKind& kind, Signal signal, const Device& device)
      : options_(std::move(options)),
        domain_(signal.domain),
        backend_{Form::kFused, &device, Device::Priority::kTraining},
        field_(MakeField(options_, ShapeOf(domain_), parameters_)),
        task_(kind.make(std::move(signal), backend_)) {
    parameters_.Initialize(options_.seed(), backend_.memory());
    trainer_ = std::make_unique<Trainer>(options_, parameters_, *field_, *task_, backend_);
  }

  // A recorded step is released in this fit's turn on the device, and not while another fit records.
  ~FieldFit() override {
    const std::shared_ptr<void> entered = backend_.device->Enter(backend_.priority);
    trainer_.reset();
  }

  absl::Status Resume(std::string_view checkpoint) {
    absl::StatusOr<TensorFile> file = ReadSafetensors(checkpoint);
    if (!file.ok()) return absl::DataLossError(absl::StrCat("checkpoint: ", file.status().message()));
    if (file->metadata[kCheckpointKey] != kCheckpointVersion)
      return absl::DataLossError("the checkpoint is of another version");
    INR_RETURN_IF_ERROR(trainer_->Restore(file->tensors));
    progress_ = trainer_->progress();
    resumed_step_ = progress_.step();
    return resumed_step_ > 0 ? UpdateDone() : absl::OkStatus();
  }

  absl::Status Advance(absl::Duration slice) override {
    return Guarded(*backend_.device, backend_.priority, [&] {
      const absl::Time end = absl::Now() + slice;
      while (!done_) {
        INR_RETURN_IF_ERROR(trainer_->Run(options_.has_target_psnr() ? StepsToNextCheck(progress_.step()) : INT64_MAX));
        progress_ = trainer_->progress();
        INR_RETURN_IF_ERROR(UpdateDone());
        if (absl::Now() >= end) break;
      }
      return absl::OkStatus();
    });
  }

  bool done() const override { return done_; }
  v1::Progress progress() const override { return progress_; }
  int64_t samples() const override { return (progress_.step() - resumed_step_) * options_.batch_size(); }

  absl::Status WriteCheckpoint(ByteSink sink) const override {
    return Guarded(*backend_.device, backend_.priority, [&] {
      return WriteSafetensors({{{kCheckpointKey, kCheckpointVersion}}, trainer_->Checkpoint()}, sink);
    });
  }

  absl::Status WritePreview(ByteSink sink) const override {
    return Guarded(*backend_.device, backend_.priority, [&] {
      INR_ASSIGN_OR_RETURN(const ModelFile file, Snapshot());
      return WriteModelFile(file, sink);
    });
  }

  absl::StatusOr<v1::Model> Finish(ByteSink sink) override {
    return Guarded(*backend_.device, backend_.priority, [&]() -> absl::StatusOr<v1::Model> {
      INR_ASSIGN_OR_RETURN(ModelFile file, Snapshot());
      // Scoring unpacks a second copy of the weights, so the training state makes room for it.
      trainer_.reset();
      for (Parameter& parameter : parameters_) parameter.value.reset();
      INR_ASSIGN_OR_RETURN(*file.description.add_scores(), Score(file));
      progress_.set_psnr(file.description.scores(0).psnr());
      progress_.set_fraction(1);
      progress_.set_seconds_left(0);
      INR_RETURN_IF_ERROR(WriteModelFile(file, sink));
      return file.description;
    });
  }

 private:
  absl::StatusOr<ModelFile> Snapshot() const {
    ModelFile file;
    INR_ASSIGN_OR_RETURN(file.packed, Pack(parameters_, options_.training()));
    *file.description.mutable_domain() = domain_;
    *file.description.mutable_options() = options_;
    file.description.set_parameter_count(CountElements(file.packed));
    file.description.set_trained_parameter_count(parameters_.count());
    file.description.set_steps(progress_.step());
    return file;
  }

  absl::StatusOr<v1::Score> Score(const ModelFile& file) const {
    INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, BuildModel(file, backend_));
    return task_->Score(*model);
  }

  // A target counts as reached only when the weights reach it as they would be stored, pruned and quantised.
  absl::Status UpdateDone() {
    done_ = trainer_->budget_spent();
    if (done_ || !options_.has_target_psnr() || progress_.psnr() < options_.target_psnr() ||
        !IsCheckStep(progress_.step())) {
      return absl::OkStatus();
    }
    INR_ASSIGN_OR_RETURN(const ModelFile file, Snapshot());
    INR_ASSIGN_OR_RETURN(const v1::Score score, Score(file));
    done_ = score.psnr() >= options_.target_psnr();
    return absl::OkStatus();
  }

  v1::FitOptions options_;
  v1::Domain domain_;
  Backend backend_;
  Parameters parameters_;
  std::unique_ptr<Field> field_;
  std::unique_ptr<SignalTask> task_;
  std::unique_ptr<Trainer> trainer_;
  v1::Progress progress_;
  int64_t resumed_step_ = 0;
  bool done_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Fit>> Fit::Create(const v1::FitOptions& options, FitInputs inputs,
                                                 std::string_view checkpoint, const Device& device) {
  INR_RETURN_IF_ERROR(CheckOptionsComplete(options));
  const auto kind = std::ranges::find(TaskKinds(), options.task(), &TaskKind::name);
  if (kind == TaskKinds().end()) return Invalid("this build has no task ", Quoted(options.task()));
  return Guarded(device, Device::Priority::kTraining, [&]() -> absl::StatusOr<std::unique_ptr<Fit>> {
    auto fit = std::make_unique<FieldFit>(options, *kind, std::move(inputs.signal), device);
    if (!checkpoint.empty()) INR_RETURN_IF_ERROR(fit->Resume(checkpoint));
    return fit;
  });
}

}  // namespace inr
