#include "server/api/job_inputs.h"

#include <algorithm>
#include <string_view>

#include "server/api/request_checks.h"
#include "server/base/status.h"
#include "server/evaluation/evaluate.h"
#include "server/formats/scene.h"
#include "server/scenes/views.h"
#include "server/training/plan.h"

namespace inr {
namespace {

class Planner {
 public:
  Planner(const ApiContext& context, const v1::CreateJobRequest& request, Submission& submission)
      : context_(context), request_(request), submission_(submission) {}

  absl::Status Plan(const Caller& caller) {
    INR_ASSIGN_OR_RETURN(const v1::Domain domain, AddSignal(caller));
    INR_ASSIGN_OR_RETURN(*submission_.job.mutable_options(),
                         request_.from_model().empty()
                             ? PlanFit(request_.options(), domain, ProcessorOf(context_.device))
                             : AddStartModel(domain));
    if (!request_.reference_signal_id().empty()) INR_RETURN_IF_ERROR(AddReference(domain));
    return request_.extractor_signal_id().empty() ? absl::OkStatus() : AddExtractor();
  }

 private:
  // Makes the upload `id`, which is the value of `field`, the job's input `name`.
  absl::StatusOr<v1::Signal> AddUpload(std::string_view name, std::string_view field, std::string_view id) {
    absl::StatusOr<v1::Signal> signal = context_.store.signals.Get(id);
    INR_RETURN_IF_ERROR(Annotate(signal.status(), field));
    submission_.inputs[name] = signal->sha256();
    return signal;
  }

  absl::StatusOr<v1::Domain> AddSignal(const Caller& caller) {
    const bool stored = request_.has_signal_id();
    if (!stored && !request_.has_signal_data()) return Invalid("input: set signal_id or signal_data");
    const std::string_view field = stored ? "signal_id" : "signal_data";
    INR_ASSIGN_OR_RETURN(const v1::Signal signal,
                         stored ? AddUpload(input::kSignal, field, request_.signal_id())
                                : context_.intake.Identify(caller, field, request_.signal_data()));
    INR_RETURN_IF_ERROR(CheckIsPicture(field, signal));
    return signal.domain();
  }

  absl::Status AddReference(const v1::Domain& domain) {
    constexpr std::string_view kField = "reference_signal_id";
    INR_ASSIGN_OR_RETURN(const v1::Signal reference,
                         AddUpload(input::kReference, kField, request_.reference_signal_id()));
    INR_RETURN_IF_ERROR(CheckIsPicture(kField, reference));
    if (reference.domain().has_scene() != domain.has_scene()) {
      const auto kind = [](const v1::Domain& one) { return one.has_scene() ? "a scene" : "a single picture"; };
      return Invalid(kField, ": the file is ", kind(reference.domain()), ", but the signal is ", kind(domain));
    }
    if (!domain.has_scene()) return CheckReference(domain, reference.domain());
    const int downscale = std::max(1, submission_.job.options().radiance().downscale());
    return Annotate(CheckSceneBytes(reference.domain(), downscale), kField);
  }

  absl::StatusOr<v1::FitOptions> AddStartModel(const v1::Domain& domain) {
    const auto start = context_.store.models.Open(request_.from_model());
    INR_RETURN_IF_ERROR(Annotate(start.status(), "from_model"));
    submission_.inputs[input::kStartModel] = start->sha256;
    return PlanContinuedFit(request_.options(), domain, start->record, ProcessorOf(context_.device));
  }

  absl::Status AddExtractor() {
    constexpr std::string_view kField = "extractor_signal_id";
    const v1::FitOptions& options = submission_.job.options();
    INR_ASSIGN_OR_RETURN(const v1::Signal weights,
                         AddUpload(input::kExtractor, kField, request_.extractor_signal_id()));
    if (weights.has_domain()) {
      return Invalid(kField, ": the file is a ", weights.format(), weights.domain().has_scene() ? " scene" : " picture",
                     ", but must hold safetensors weights");
    }
    if (!options.network().has_incode()) {
      return Invalid(kField, ": architecture ", options.architecture(), " has no extractor; only incode has one");
    }
    return absl::OkStatus();
  }

  const ApiContext& context_;
  const v1::CreateJobRequest& request_;
  Submission& submission_;
};

}  // namespace

absl::Status PlanJob(const ApiContext& context, const Caller& caller, const v1::CreateJobRequest& request,
                     Submission& submission) {
  return Planner(context, request, submission).Plan(caller);
}

}  // namespace inr
