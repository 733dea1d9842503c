#include "client/cli/compare/runner.h"

#include <algorithm>
#include <filesystem>
#include <format>
#include <functional>
#include <iostream>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"

#include "client/cli/files.h"
#include "client/cli/progress_display.h"
#include "client/cli/text.h"
#include "client/cpp/local_files.h"
#include "server/base/append_to.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

// Part of a file's name that needs no escaping in a URL. The number keeps it apart from others.
std::string Slug(size_t index, std::string name) {
  constexpr size_t kMaxBytes = 48;
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return std::format("{:02}-{}", index + 1, name.substr(0, kMaxBytes));
}

// Paths from the report's folder, without an extension.
std::string FigureOfInput(const Results& results, const Trial& trial) {
  return absl::StrCat(kFiguresFolder, "/", Slug(trial.input, results.inputs[trial.input].name));
}
std::string FigureOfModel(const Results& results, const Trial& trial) {
  return absl::StrCat(FigureOfInput(results, trial), "-",
                      Slug(trial.variant, results.design.variants[trial.variant].label()));
}

std::string Outcome(const Trial& trial) {
  if (!trial.error.empty() || !trial.model) return "failed: " + trial.error;
  return std::format("{} in {:.2f} s", Psnrs(*trial.model), trial.train_seconds);
}

}  // namespace

Runner::Runner(const Invocation& invocation, v1::CreateJobRequest job, v1::UploadSignalRequest upload)
    : invocation_(invocation), job_(std::move(job)), signals_(invocation.client, std::move(upload)) {}

absl::StatusOr<Results> Runner::Prepare() {
  const Arguments& arguments = invocation_.arguments;
  Results results;
  INR_ASSIGN_OR_RETURN(results.inputs, FindInputs(arguments.inputs, arguments.reference));
  for (const Input& input : results.inputs) {
    Uploaded& ids = uploaded_.emplace_back();
    INR_ASSIGN_OR_RETURN(ids.signal, Upload(input.path));
    INR_ASSIGN_OR_RETURN(ids.reference, input.reference ? Upload(*input.reference) : "");
  }
  INR_ASSIGN_OR_RETURN(extractor_, arguments.extractor ? Upload(*arguments.extractor) : "");
  const auto plan = [&](const v1::FitOptions& options) { return Rehearse(Request(0, {.options = options})); };
  INR_ASSIGN_OR_RETURN(results.design, MakeDesign(arguments, plan));
  for (size_t input = 0; input < results.inputs.size(); ++input) {
    for (const Variant& variant : results.design.variants) {
      INR_RETURN_IF_ERROR(Annotate(Rehearse(Request(input, variant)).status(),
                                   absl::StrCat(results.inputs[input].name, ", ", variant.label())));
    }
  }
  return results;
}

void Runner::Run(Results& results) {
  if (invocation_.arguments.keep) signals_.Keep();
  const size_t variants = results.design.variants.size();
  const size_t inputs = results.inputs.size();
  // Variants change fastest, so that a machine whose speed drifts treats them alike, and seeds slowest, so that an
  // interrupted comparison covers as many inputs as it can.
  for (size_t i = 0; i < results.planned(); ++i) {
    Trial trial{
        .input = i / variants % inputs, .variant = i % variants, .seed = results.design.seeds[i / variants / inputs]};
    const absl::Status status = RunTrial(results, trial);
    if (invocation_.interrupt.stop_requested()) {
      if (trial.model) results.trials.push_back(std::move(trial));
      return;
    }
    if (!status.ok()) trial.error = status.message().empty() ? status.ToString() : std::string(status.message());
    std::cerr << absl::StrCat("[", i + 1, "/", results.planned(), "] ", results.Name(trial), ": ", Outcome(trial),
                              "\n");
    results.trials.push_back(std::move(trial));
  }
}

absl::StatusOr<std::string> Runner::Upload(const std::string& path) {
  INR_ASSIGN_OR_RETURN(const client::Content file, client::ContentAt(path));
  INR_ASSIGN_OR_RETURN(const v1::Signal signal, signals_.Upload(Quoted(path), file));
  return signal.id();
}

v1::CreateJobRequest Runner::Request(size_t input, const Variant& variant) const {
  v1::CreateJobRequest request = job_;
  *request.mutable_options() = variant.options;
  request.set_signal_id(uploaded_[input].signal);
  request.set_reference_signal_id(uploaded_[input].reference);
  if (variant.takes_extractor) request.set_extractor_signal_id(extractor_);
  return request;
}

absl::StatusOr<v1::FitOptions> Runner::Rehearse(const v1::CreateJobRequest& request) const {
  if (invocation_.interrupt.stop_requested()) return absl::CancelledError();
  INR_ASSIGN_OR_RETURN(const v1::Job job, invocation_.client.CreateJob(request));
  Dismiss(job, /*keep=*/false);
  return job.options();
}

void Runner::Dismiss(const v1::Job& job, bool keep) const {
  // Whatever a failure here leaves behind expires by itself.
  const client::Client client = invocation_.client.StoppedBy({});
  const bool cancelled = client.CancelJob(job.id()).ok();
  if (keep) return;
  if (!cancelled) client.DeleteModel(job.model()).IgnoreError();
  client.DeleteJob(job.id()).IgnoreError();
}

absl::Status Runner::RunTrial(const Results& results, Trial& trial) const {
  const client::Client& client = invocation_.client;
  const bool keep = invocation_.arguments.keep;
  v1::CreateJobRequest request = Request(trial.input, results.design.variants[trial.variant]);
  request.mutable_options()->set_seed(trial.seed);
  INR_ASSIGN_OR_RETURN(const v1::Job submitted, client.CreateJob(std::move(request)));
  const absl::Cleanup dismiss = [&] { Dismiss(submitted, keep); };
  if (keep) trial.job = submitted.id();

  INR_ASSIGN_OR_RETURN(const v1::Job job, WaitWithProgress(client, submitted.id()));
  if (job.state() == v1::Job::CANCELLED) return absl::AbortedError("its job was cancelled");
  if (job.state() == v1::Job::FAILED) return absl::AbortedError(job.error());
  INR_ASSIGN_OR_RETURN(const v1::Model model, client.GetModel(job.model()));
  trial.model = model;
  trial.train_seconds = job.train_seconds();
  if (model.domain().has_scene()) return Annotate(RenderScene(results, model, trial), "its views");

  const auto has_plates = [](const Trial* other) { return !other->plates.empty(); };
  if (std::ranges::any_of(results.Of(trial.variant, trial.input), has_plates)) return absl::OkStatus();
  int level = model.levels_size() - 1;
  do {
    absl::StatusOr<Plate> plate = MakePlate(results, trial, level < 0 ? std::nullopt : std::optional(level));
    INR_RETURN_IF_ERROR(Annotate(plate.status(), "its figures"));
    trial.plates.push_back(*std::move(plate));
  } while (--level >= 0);
  return absl::OkStatus();
}

absl::Status Runner::RenderScene(const Results& results, const v1::Model& model, Trial& trial) const {
  std::vector<v1::Scene::View> views(model.domain().scene().views().begin(), model.domain().scene().views().end());
  if (std::ranges::any_of(views, &v1::Scene::View::held_out))
    std::erase_if(views, std::not_fn(&v1::Scene::View::held_out));
  v1::RenderViewsRequest request;
  request.mutable_source()->set_model(model.name());
  const auto time_frames = [&](size_t frames, v1::View::Format format, ByteSink sink) {
    request.clear_cameras();
    for (size_t i = 0; i < frames && !views.empty(); ++i)
      *request.add_cameras() = views[i * views.size() / frames].camera();
    request.set_format(format);
    const absl::Time start = absl::Now();
    INR_RETURN_IF_ERROR(invocation_.client.RenderViews(request, [](const auto&) { return absl::OkStatus(); }, sink));
    trial.frame_seconds = absl::ToDoubleSeconds(absl::Now() - start) / frames;
    return absl::OkStatus();
  };
  std::string png;
  INR_RETURN_IF_ERROR(time_frames(1, v1::View::PNG, AppendTo(png)));
  // That frame's time includes loading the model, which matters unless frames are slow.
  constexpr double kSlowSeconds = 5;
  constexpr size_t kTimedFrames = 8;
  if (trial.frame_seconds < kSlowSeconds) {
    const size_t frames = trial.frame_seconds < kSlowSeconds / kTimedFrames ? kTimedFrames : 1;
    INR_RETURN_IF_ERROR(time_frames(frames, v1::View::RAW, [](std::string_view) { return absl::OkStatus(); }));
  }
  const auto has_view = [](const Trial* other) { return !other->view.empty(); };
  if (std::ranges::any_of(results.Of(trial.variant, trial.input), has_view)) return absl::OkStatus();
  const std::string path = FigureOfModel(results, trial) + ".png";
  INR_RETURN_IF_ERROR(WriteFile(std::filesystem::path(invocation_.arguments.output) / path, png));
  trial.view = path;
  return absl::OkStatus();
}

absl::StatusOr<Plate> Runner::MakePlate(const Results& results, const Trial& trial, std::optional<int> level) const {
  const Uploaded& ids = uploaded_[trial.input];
  v1::EvaluateModelRequest request;
  request.set_name(trial.model ? trial.model->name() : "");
  request.set_reference_signal_id(ids.reference.empty() ? ids.signal : ids.reference);
  request.set_with_figures(true);
  if (level) request.set_level(*level);
  INR_ASSIGN_OR_RETURN(const v1::EvaluateModelResponse response, invocation_.client.EvaluateModel(request));

  const v1::Figures& figures = response.figures();
  const std::string of_input = FigureOfInput(results, trial);
  const std::string of_model = FigureOfModel(results, trial) + (level ? absl::StrCat("-level", *level) : "");
  absl::Status status;
  const auto save = [&](const std::string& path, std::string_view png) {
    status.Update(WriteFile(std::filesystem::path(invocation_.arguments.output) / path, png));
    return path;
  };
  Plate plate{.level = level,
              .score = response.score(),
              .energy_outside_band = figures.energy_outside_band(),
              .reconstruction = save(of_model + ".png", figures.reconstruction()),
              .error_map = save(of_model + "-error.png", figures.error_map()),
              .spectrum = save(of_model + "-spectrum.png", figures.spectrum()),
              .reference = save(of_input + ".png", figures.reference()),
              .reference_spectrum = save(of_input + "-spectrum.png", figures.reference_spectrum())};
  INR_RETURN_IF_ERROR(status);
  return plate;
}

}  // namespace inr::cli
