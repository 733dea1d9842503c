#include "client/cli/commands.h"

#include <algorithm>
#include <format>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"

#include "client/cli/files.h"
#include "client/cli/progress_display.h"
#include "client/cli/requests.h"
#include "client/cli/text.h"
#include "client/cpp/client.h"
#include "client/cpp/local_files.h"
#include "server/base/status.h"
#include "server/formats/npy.h"

namespace inr::cli {
namespace {

// Prints `message` if JSON was asked for, and otherwise `text`.
absl::Status Print(const Invocation& invocation, const google::protobuf::Message& message, std::string_view text) {
  return WriteStandardOutput(invocation.arguments.json ? Json(message) : text);
}

template <typename Resource>
absl::Status PrintResource(const Invocation& invocation, const absl::StatusOr<Resource>& resource) {
  return resource.ok() ? Print(invocation, *resource, Text(*resource)) : resource.status();
}

template <typename List, typename Resource>
absl::Status PrintList(const Invocation& invocation, const absl::StatusOr<std::vector<Resource>>& resources,
                       google::protobuf::RepeatedPtrField<Resource>* (List::*field)()) {
  INR_RETURN_IF_ERROR(resources.status());
  List list;
  (list.*field)()->Add(resources->begin(), resources->end());
  return Print(invocation, list, Text(list));
}

template <typename Response>
absl::Status PrintDeletion(const Invocation& invocation, const absl::Status& status) {
  return status.ok() ? Print(invocation, Response(), "") : status;
}

// Writes the output file with `produce`, which returns a description of it.
template <typename Description>
absl::Status WriteOutput(const Invocation& invocation,
                         absl::FunctionRef<absl::StatusOr<Description>(ByteSink)> produce) {
  Description description;
  INR_RETURN_IF_ERROR(WriteFile(invocation.arguments.output, [&](ByteSink sink) {
    INR_ASSIGN_OR_RETURN(description, produce(sink));
    return absl::OkStatus();
  }));
  return Print(invocation, description, "");
}

// The error that an ended job amounts to, if any.
absl::Status Outcome(const v1::Job& job) {
  if (job.state() == v1::Job::SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::Job::CANCELLED) return absl::AbortedError(absl::StrCat("job ", job.id(), " was cancelled"));
  return absl::AbortedError(absl::StrCat("job ", job.id(), " failed: ", job.error()));
}

// A fit also succeeds when its steps or its time run out before the target is reached.
void ReportFit(const v1::FitOptions& options, const v1::Progress& progress) {
  std::string line = std::format("Fitted in {:.2f} s and {} steps: {:.2f} dB on the training samples",
                                 progress.train_seconds(), progress.step(), progress.psnr());
  if (options.has_target_psnr() && progress.psnr() < options.target_psnr())
    line += std::format(", short of the target of {} dB", options.target_psnr());
  std::cerr << line + "\n";
}

absl::Status ReportEndedJob(const Invocation& invocation, const v1::Job& job) {
  const bool succeeded = job.state() == v1::Job::SUCCEEDED;
  if (succeeded) {
    ReportFit(job.options(), job.progress());
    // The model may have been deleted or replaced since.
    const absl::StatusOr<v1::Model> model = invocation.client.GetModel(job.model());
    if (model.ok() && model->job_id() == job.id()) std::cerr << Findings(*model);
  }
  INR_RETURN_IF_ERROR(Print(invocation, job, succeeded ? job.model() + "\n" : ""));
  return Outcome(job);
}

absl::StatusOr<std::optional<client::Content>> ContentIfGiven(const std::optional<std::string>& path) {
  if (!path) return std::nullopt;
  return client::ContentAt(*path);
}

void ReportSkippedFrames(const v1::Signal& signal) { std::cerr << SkippedFrames(signal.domain().scene()); }

absl::StatusOr<v1::Job> Submit(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  INR_ASSIGN_OR_RETURN(v1::CreateJobRequest request, MakeCreateJobRequest(arguments));
  INR_ASSIGN_OR_RETURN(const client::Content file, client::ContentAt(arguments.input));
  client::FitFiles others;
  INR_ASSIGN_OR_RETURN(others.reference, ContentIfGiven(arguments.reference));
  INR_ASSIGN_OR_RETURN(others.extractor, ContentIfGiven(arguments.extractor));
  if (client::NamesScene(arguments.input)) others.on_signal = ReportSkippedFrames;
  return invocation.client.Fit(file, std::move(request), others);
}

bool IsOfScene(const Invocation& invocation, const v1::Source& source) {
  if (source.has_job()) return invocation.client.GetJob(source.job()).value_or(v1::Job()).options().has_radiance();
  return invocation.client.GetModel(source.model()).value_or(v1::Model()).domain().has_scene();
}

absl::StatusOr<v1::Tensor> ReadPoints(std::string_view flag, const std::string& path) {
  INR_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  const absl::StatusOr<NpyFile> npy = ParseNpy(file);
  INR_RETURN_IF_ERROR(Annotate(npy.status(), flag));
  if (npy->shape.size() != 2) return Invalid(flag, ": the shape (", absl::StrJoin(npy->shape, ", "), ") is not N x d");
  const std::vector<float> coordinates =
      ReadNpyArray(*npy).Visit([](auto values) { return std::vector<float>(values.begin(), values.end()); });
  v1::Tensor points;
  points.mutable_shape()->Add(npy->shape.begin(), npy->shape.end());
  points.set_data(
      std::string_view(reinterpret_cast<const char*>(coordinates.data()), std::span(coordinates).size_bytes()));
  return points;
}

}  // namespace

absl::Status Fit(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::Job submitted, Submit(invocation));
  if (invocation.arguments.detach) return Print(invocation, submitted, submitted.id() + "\n");
  absl::StatusOr<v1::Job> job = WaitWithProgress(invocation.client, submitted.id());
  if (!job.ok() && invocation.interrupt.stop_requested())
    job = invocation.client.StoppedBy({}).CancelJob(submitted.id());
  INR_RETURN_IF_ERROR(Annotate(job.status(), absl::StrCat("job ", submitted.id())));
  return ReportEndedJob(invocation, *job);
}

absl::Status Upscale(const Invocation& invocation) {
  if (client::NamesScene(invocation.arguments.input))
    return Invalid("INPUT: upscale takes a picture; for a scene, use `inr fit` and then `inr render --size`");
  INR_ASSIGN_OR_RETURN(const v1::FitOptions options, MakeFitOptions(invocation.arguments));
  INR_ASSIGN_OR_RETURN(const v1::View view, MakeView(invocation.arguments));
  INR_ASSIGN_OR_RETURN(const client::Content file, client::ContentAt(invocation.arguments.input));
  v1::Progress latest;
  INR_RETURN_IF_ERROR(WriteOutput<v1::RenderHeader>(invocation, [&](ByteSink sink) {
    ProgressDisplay display;
    const auto show = [&](const v1::Progress& progress) {
      latest = progress;
      display.Show(progress);
    };
    return invocation.client.FitAndRender(file, options, view, show, sink);
  }));
  ReportFit(options, latest);
  return absl::OkStatus();
}

absl::Status Render(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::Source source, MakeSource(invocation.arguments));
  const absl::StatusOr<v1::View> view = MakeView(invocation.arguments);
  if (AsksForViews(invocation.arguments) || (!view.ok() && IsOfScene(invocation, source)))
    return RenderViews(invocation);
  INR_RETURN_IF_ERROR(view.status());
  return WriteOutput<v1::RenderHeader>(invocation,
                                       [&](ByteSink sink) { return invocation.client.Render(source, *view, sink); });
}

absl::Status Query(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::Source source, MakeSource(invocation.arguments));
  INR_ASSIGN_OR_RETURN(const client::QueryOptions options, MakeQueryOptions(invocation.arguments));
  const std::optional<std::string>& rays = invocation.arguments.rays;
  if (rays.has_value() != invocation.arguments.input.empty()) return Invalid("give either --points or --rays");
  if (rays && (invocation.arguments.derivative || options.level))
    return Invalid("--rays: rays have no --derivative and no --level");
  INR_ASSIGN_OR_RETURN(const v1::Tensor points,
                       ReadPoints(rays ? "--rays" : "--points", rays.value_or(invocation.arguments.input)));
  return WriteOutput<v1::RenderHeader>(invocation, [&](ByteSink sink) -> absl::StatusOr<v1::RenderHeader> {
    INR_ASSIGN_OR_RETURN(const v1::Tensor values, rays ? invocation.client.TraceRays(source, points)
                                                       : invocation.client.Query(source, points, options));
    INR_RETURN_IF_ERROR(sink(NpyFloatHeader(values.shape())));
    INR_RETURN_IF_ERROR(sink(values.data()));
    v1::RenderHeader header;
    *header.mutable_shape() = values.shape();
    header.set_format(v1::View::NPY);
    return header;
  });
}

absl::Status Evaluate(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const client::Content reference, client::ContentAt(invocation.arguments.reference.value_or("")));
  INR_ASSIGN_OR_RETURN(const v1::EvaluateModelResponse response,
                       invocation.client.Evaluate(reference, MakeEvaluateModelRequest(invocation.arguments)));
  v1::Model model;  // For a scene's background.
  if (response.score().views() > 0) model = invocation.client.GetModel(invocation.arguments.model).value_or(model);
  return Print(invocation, response.score(), Summary(response.score(), model.domain()) + "\n");
}

absl::Status ListJobs(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::Job::State state, MakeStateFilter(invocation.arguments));
  return PrintList(invocation, invocation.client.ListJobs(state), &v1::ListJobsResponse::mutable_jobs);
}

absl::Status GetJob(const Invocation& invocation) {
  return PrintResource(invocation, invocation.client.GetJob(invocation.arguments.job));
}

absl::Status WatchJob(const Invocation& invocation) {
  absl::Status printing;
  const auto print_update = [&](const v1::Job& job) {
    const std::string progress = job.steps() > 0 ? absl::StrCat(": ", Summary(job.progress())) : "";
    printing.Update(Print(invocation, job, absl::StrCat(v1::Job::State_Name(job.state()), progress, "\n")));
  };
  INR_ASSIGN_OR_RETURN(const v1::Job job, invocation.client.WatchJob(invocation.arguments.job, print_update));
  INR_RETURN_IF_ERROR(printing);
  return Outcome(job);
}

absl::Status WaitForJob(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::Job job, WaitWithProgress(invocation.client, invocation.arguments.job));
  return ReportEndedJob(invocation, job);
}

absl::Status CancelJob(const Invocation& invocation) {
  return PrintResource(invocation, invocation.client.CancelJob(invocation.arguments.job));
}

absl::Status DeleteJob(const Invocation& invocation) {
  return PrintDeletion<v1::DeleteJobResponse>(invocation, invocation.client.DeleteJob(invocation.arguments.job));
}

absl::Status UploadSignal(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(v1::UploadSignalRequest request, MakeUploadSignalRequest(invocation.arguments));
  INR_ASSIGN_OR_RETURN(const client::Content file, client::ContentAt(invocation.arguments.input));
  INR_ASSIGN_OR_RETURN(const v1::Signal signal, invocation.client.UploadSignal(file, std::move(request)));
  ReportSkippedFrames(signal);
  return Print(invocation, signal, signal.id() + "\n");
}

absl::Status ListSignals(const Invocation& invocation) {
  return PrintList(invocation, invocation.client.ListSignals(), &v1::ListSignalsResponse::mutable_signals);
}

absl::Status GetSignal(const Invocation& invocation) {
  return PrintResource(invocation, invocation.client.GetSignal(invocation.arguments.signal));
}

absl::Status DeleteSignal(const Invocation& invocation) {
  return PrintDeletion<v1::DeleteSignalResponse>(invocation,
                                                 invocation.client.DeleteSignal(invocation.arguments.signal));
}

absl::Status ListModels(const Invocation& invocation) {
  return PrintList(invocation, invocation.client.ListModels(), &v1::ListModelsResponse::mutable_models);
}

absl::Status GetModel(const Invocation& invocation) {
  return PrintResource(invocation, invocation.client.GetModel(invocation.arguments.model));
}

absl::Status DeleteModel(const Invocation& invocation) {
  return PrintDeletion<v1::DeleteModelResponse>(invocation, invocation.client.DeleteModel(invocation.arguments.model));
}

absl::Status ExportModel(const Invocation& invocation) {
  return WriteOutput<v1::FileHeader>(
      invocation, [&](ByteSink sink) { return invocation.client.ExportModel(invocation.arguments.model, sink); });
}

absl::Status ImportModel(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(v1::ImportModelRequest request, MakeImportModelRequest(invocation.arguments));
  INR_ASSIGN_OR_RETURN(const client::Content file, client::ContentAt(invocation.arguments.input));
  INR_ASSIGN_OR_RETURN(const v1::Model model, invocation.client.ImportModel(file, std::move(request)));
  return Print(invocation, model, model.name() + "\n");
}

absl::Status ListArchitectures(const Invocation& invocation) {
  const std::string& name = invocation.arguments.architecture;
  const absl::StatusOr<std::vector<v1::Architecture>> all = invocation.client.ListArchitectures();
  if (name.empty() || !all.ok())
    return PrintList(invocation, all, &v1::ListArchitecturesResponse::mutable_architectures);
  const auto found = std::ranges::find(*all, name, &v1::Architecture::name);
  if (found == all->end())
    return Invalid("there is no architecture ", Quoted(name), "; `inr architectures` lists them");
  return Print(invocation, *found, Text(*found));
}

}  // namespace inr::cli
