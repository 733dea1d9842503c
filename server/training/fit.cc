#include "server/training/fit.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "ATen/core/grad_mode.h"
#include "absl/time/clock.h"

#include "server/base/status.h"
#include "server/evaluation/evaluate.h"
#include "server/networks/option_fields.h"
#include "server/recipes/recipe.h"
#include "server/serving/field_model.h"
#include "server/serving/packing.h"
#include "server/tensors/guarded.h"
#include "server/tensors/safetensors.h"
#include "server/training/learning_curve.h"
#include "server/training/trainer.h"

namespace inr {
namespace {

constexpr char kCheckpointKey[] = "inr.checkpoint";
constexpr char kCheckpointVersion[] = "1";
constexpr char kStartModel[] = "the model to start from";

// When the weights may be scored against a target.
constexpr StepMarks kTargetChecks = {.per_octave = 8};
// The samples trained on between two probes of the held-out ones, per sample of a probe.
constexpr int64_t kSamplesPerProbeSample = 64;

// The weights as they are stored, being scored.
struct Candidate {
  ModelFile file;
  std::shared_ptr<const Model> model;
  // Against the signal, and then against the reference if there is one.
  std::vector<std::unique_ptr<Scoring>> scorings;
};

class FieldFit final : public Fit {
 public:
  FieldFit(v1::FitOptions options, std::unique_ptr<SignalTask> task, std::optional<Signal> reference,
           const Backend& backend)
      : options_(std::move(options)),
        backend_(backend),
        task_(std::move(task)),
        reference_(std::move(reference)),
        field_(MakeFieldOn(task_->domain(), options_, parameters_)) {}

  // A recorded step is released in this fit's turn on the device, and not while another fit records.
  ~FieldFit() override {
    const std::shared_ptr<void> entered = backend_.device->Enter(backend_.priority);
    trainer_.reset();
  }

  absl::Status Start(const std::optional<ModelFile>& start, NamedTensors pretrained) {
    parameters_.Initialize(options_.seed(), backend_.memory());
    if (start) {
      INR_RETURN_IF_ERROR(Annotate(Unpack(start->packed, parameters_), kStartModel));
      parameters_.MoveTo(backend_.memory());
      for (const Parameter& parameter : parameters_) parameter.value.set_requires_grad(parameter.trained);
    }
    field_->Start({[this] { return task_->Observed(); }, std::move(pretrained), start.has_value()}, backend_);
    task_->Start(*field_, start.has_value());
    trainer_ = std::make_unique<Trainer>(options_, parameters_, *field_, *task_, backend_);
    return absl::OkStatus();
  }

  absl::Status Resume(std::string_view checkpoint) {
    absl::StatusOr<TensorFile> file = ReadSafetensors(checkpoint);
    if (!file.ok()) return absl::DataLossError(absl::StrCat("checkpoint: ", file.status().message()));
    if (file->metadata[kCheckpointKey] != kCheckpointVersion)
      return absl::DataLossError("the checkpoint is of another version");
    INR_RETURN_IF_ERROR(trainer_->Restore(file->tensors));
    INR_RETURN_IF_ERROR(curve_.Restore(file->tensors));
    progress_ = trainer_->progress();
    resumed_step_ = progress_.step();
    return resumed_step_ > 0 ? UpdateDone() : absl::OkStatus();
  }

  absl::Status Advance(absl::Duration slice) override {
    return Guarded(*backend_.device, backend_.priority, [&] {
      const absl::Time end = absl::Now() + slice;
      while (!done_) {
        if (!candidate_) {
          INR_RETURN_IF_ERROR(trainer_->Run(StepsToNextMark()));
          progress_ = trainer_->progress();
        }
        INR_RETURN_IF_ERROR(UpdateDone());
        if (done_ || !candidate_) UpdateCurve();
        if (absl::Now() >= end) return absl::OkStatus();
      }
      // Rendering a scene's views may take longer than its fit did, so that too is done in slices.
      if (!done()) INR_RETURN_IF_ERROR(NominateLatest());
      while (!done()) {
        INR_ASSIGN_OR_RETURN(const bool finished, candidate_->scorings[scored_]->Advance());
        scored_ += finished ? 1 : 0;
        if (absl::Now() >= end) break;
      }
      return absl::OkStatus();
    });
  }

  bool done() const override {
    return done_ && (!task_->domain().has_scene() || (candidate_ && scored_ == candidate_->scorings.size()));
  }
  v1::Progress progress() const override { return progress_; }
  int64_t samples() const override { return (progress_.step() - resumed_step_) * SamplesPerStep(options_); }

  absl::Status WriteCheckpoint(ByteSink sink) const override {
    return Guarded(*backend_.device, backend_.priority, [&] {
      TensorFile file = {{{kCheckpointKey, kCheckpointVersion}}, trainer_->Checkpoint()};
      curve_.Save(file.tensors);
      return WriteSafetensors(file, sink);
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
      if (!candidate_) {
        INR_ASSIGN_OR_RETURN(ModelFile file, Snapshot());
        // Scoring unpacks a second copy of the weights, so the training state makes room for it.
        trainer_.reset();
        for (Parameter& parameter : parameters_) parameter.value.reset();
        INR_RETURN_IF_ERROR(Nominate(std::move(file)));
      }
      v1::Model& description = candidate_->file.description;
      for (const std::unique_ptr<Scoring>& scoring : candidate_->scorings) {
        INR_ASSIGN_OR_RETURN(const std::vector<v1::Score> scores, scoring->Scores(options_.score_gradients()));
        description.mutable_scores()->Add(scores.begin(), scores.end());
      }
      progress_.set_psnr(description.scores(0).psnr());
      progress_.set_fraction(1);
      progress_.set_seconds_left(0);
      // With the times, no two fits would give the same file.
      curve_.Describe(/*with_times=*/false, description);
      INR_RETURN_IF_ERROR(WriteModelFile(candidate_->file, sink));
      curve_.Describe(/*with_times=*/true, description);
      return description;
    });
  }

 private:
  void PrepareToStore() const {
    const at::NoGradGuard no_gradients;
    field_->BeforeStore();
  }

  absl::StatusOr<ModelFile> Snapshot() const {
    PrepareToStore();
    ModelFile file;
    INR_ASSIGN_OR_RETURN(file.packed, Pack(parameters_, options_.training()));
    *file.description.mutable_domain() = task_->domain();
    *file.description.mutable_options() = options_;
    file.description.set_parameter_count(CountElements(file.packed));
    file.description.set_trained_parameter_count(parameters_.count(&Parameter::trained));
    file.description.set_steps(progress_.step());
    DescribeLevels(*field_, file.description);
    file.description.set_answers_in_bfloat16(
        (trainer_->backend().arithmetic == Arithmetic::kHalf && !backend_.device->is_gpu()) ||
        options_.training().arithmetic() == v1::TrainingOptions::HALF);
    return file;
  }

  absl::Status Nominate(ModelFile file) {
    INR_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, BuildModel(file, backend_));
    candidate_ = std::make_unique<Candidate>(std::move(file), model);
    candidate_->scorings.push_back(task_->ScorerOf(*model));
    if (reference_) candidate_->scorings.push_back(ReferenceScoring(*model, *reference_, backend_.compute()));
    return absl::OkStatus();
  }

  absl::Status NominateLatest() {
    if (candidate_) return absl::OkStatus();
    INR_ASSIGN_OR_RETURN(ModelFile file, Snapshot());
    return Nominate(std::move(file));
  }

  // A target counts as reached only when the weights reach it as they would be stored, pruned and quantised. While
  // that is being found out there is a candidate, and no step is taken.
  absl::Status UpdateDone() {
    done_ = trainer_->budget_spent();
    if (done_ || !options_.has_target_psnr() || progress_.psnr() < options_.target_psnr() ||
        !kTargetChecks.contains(progress_.step())) {
      return absl::OkStatus();
    }
    INR_RETURN_IF_ERROR(NominateLatest());
    INR_ASSIGN_OR_RETURN(const std::optional<double> psnr, candidate_->scorings.front()->PsnrAlone());
    done_ = psnr >= options_.target_psnr();
    if (psnr && !done_) candidate_.reset();
    return absl::OkStatus();
  }

  int64_t StepsToNextMark() const {
    const int64_t step = progress_.step();
    const int64_t to_point = LearningCurve::MarksAt(step).StepsToNext(step);
    return options_.has_target_psnr() ? std::min(to_point, kTargetChecks.StepsToNext(step)) : to_point;
  }

  void UpdateCurve() {
    const int64_t step = progress_.step();
    if (!done_ && !LearningCurve::MarksAt(step).contains(step)) return;
    // A power of two, like the curve's own intervals, so that thinning keeps the probed points.
    const auto steps_per_probe =
        std::bit_ceil<uint64_t>(kSamplesPerProbeSample * task_->probe_size() / options_.batch_size());
    std::optional<double> held_out_psnr;
    if (task_->probe_size() > 0 && (done_ || step % steps_per_probe == 0)) {
      PrepareToStore();
      held_out_psnr = task_->ProbePsnr(*field_, trainer_->backend());
    }
    curve_.Add(progress_, held_out_psnr);
  }

  v1::FitOptions options_;
  Backend backend_;
  std::unique_ptr<SignalTask> task_;
  std::optional<Signal> reference_;
  Parameters parameters_;
  std::unique_ptr<Field> field_;
  std::unique_ptr<Trainer> trainer_;
  LearningCurve curve_;
  // Kept from the check that ended the fit, with its render.
  std::unique_ptr<Candidate> candidate_;
  v1::Progress progress_;
  int64_t resumed_step_ = 0;
  bool done_ = false;  // With training.
  size_t scored_ = 0;  // Of the candidate's scorings.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Fit>> Fit::Create(const v1::FitOptions& options, FitInputs inputs,
                                                 std::string_view checkpoint, const Device& device) {
  INR_RETURN_IF_ERROR(CheckOptionsComplete(options));
  const auto kind = std::ranges::find(TaskKinds(), options.task(), &TaskKind::name);
  if (kind == TaskKinds().end()) return Invalid("this build has no task ", Quoted(options.task()));
  if (inputs.reference) INR_RETURN_IF_ERROR(CheckReference(inputs.signal.domain, inputs.reference->domain));
  return Guarded(device, Device::Priority::kTraining, [&]() -> absl::StatusOr<std::unique_ptr<Fit>> {
    TaskOptions task = {options};
    std::optional<ModelFile> start;
    if (!inputs.start_model.empty()) {
      absl::StatusOr<ModelFile> file = ReadModelFile(inputs.start_model);
      if (!file.ok()) return Annotate(file.status(), kStartModel);
      task.start = &start.emplace(*std::move(file)).description.domain();
    }
    absl::StatusOr<TensorFile> pretrained =
        inputs.pretrained.empty() ? TensorFile() : ReadSafetensors(inputs.pretrained);
    if (!pretrained.ok()) return Invalid("pretrained weights: ", pretrained.status().message());

    const Backend backend = {Form::kFused, kind->of_scenes ? &device.for_scenes() : &device,
                             Device::Priority::kTraining};
    auto fit = std::make_unique<FieldFit>(options, kind->make(std::move(inputs.signal), backend, task),
                                          std::move(inputs.reference), backend);
    INR_RETURN_IF_ERROR(fit->Start(start, std::move(pretrained->tensors)));
    if (!checkpoint.empty()) INR_RETURN_IF_ERROR(fit->Resume(checkpoint));
    return fit;
  });
}

}  // namespace inr
