#include "client/cli/command_line.h"

#include <string>
#include <vector>

#include "CLI/CLI.hpp"

#include "server/base/status.h"

namespace inr::cli {
namespace {

// The grammar of the command line.
class Grammar {
 public:
  explicit Grammar(Arguments& arguments) : arguments_(arguments) {
    // Subcommands inherit this, which lets the two flags below come after them.
    app_.fallthrough();
    app_.require_subcommand(1);
    app_.set_version_flag("--version", INR_VERSION);
    app_.add_option("--server", arguments_.server, "Where inrd listens")
        ->type_name("HOST:PORT")
        ->envname("INR_SERVER")
        ->capture_default_str();
    app_.add_flag("--json", arguments_.json, "Print results in Protobuf's JSON form");
    AddFitting();
    AddAnswering();
    AddComparing();
    AddJobs();
    AddSignals();
    AddModels();
    AddCommand(app_, "architectures", "List the architectures, or the options of one", ListArchitectures)
        .add_option("NAME", arguments_.architecture, "Show this one's options, with their fast and paper values")
        ->type_name("");
  }

  absl::StatusOr<Command> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
      return chosen_;
    } catch (const CLI::Success& help) {
      app_.exit(help);
      return nullptr;
    } catch (const CLI::ParseError& error) {
      // A misspelt word is the cause of whatever then seems to be missing.
      const std::vector<std::string> unknown = app_.remaining(/*recurse=*/true);
      const std::string cause = unknown.empty() ? error.what() : "unexpected argument " + Quoted(unknown.front());
      return Invalid(cause, " (see --help)");
    }
  }

 private:
  CLI::App& AddCommand(CLI::App& parent, const char* name, const char* description, Command command) {
    return *parent.add_subcommand(name, description)->callback([this, command] { chosen_ = command; });
  }

  CLI::App& AddGroup(const char* name, const char* description) {
    return *app_.add_subcommand(name, description)->require_subcommand(1);
  }

  static CLI::App& Require(CLI::App& command, const char* name, std::string& value, const char* description) {
    command.add_option(name, value, description)->required()->type_name(name[0] == '-' ? "FILE" : "");
    return command;
  }

  static void AddPairs(CLI::App& command, const char* name, std::vector<std::string>& pairs, const char* description) {
    command.add_option(name, pairs, description)->type_name("NAME=VALUE")->allow_extra_args(false);
  }

  void AddInput(CLI::App& command) {
    Require(command, "INPUT", arguments_.input,
            "A PNG, JPEG, WebP, TIFF, EXR or .npy file, or a folder, zip or tar of posed photographs");
  }

  void AddBounds(CLI::App& command, const char* description) {
    command.add_option("--bounds", arguments_.bounds, description)->type_name("X0:X1,Y0:Y1,Z0:Z1");
  }

  void AddLabels(CLI::App& command) {
    AddPairs(command, "--label", arguments_.labels, "Attach a label; may be repeated");
  }

  void AddLabelsAndExpiry(CLI::App& command) {
    AddLabels(command);
    command.add_option("--expire", arguments_.expire, "Delete it after this long, such as 1h")->type_name("DURATION");
  }

  void AddNewModel(CLI::App& command) {
    command.add_option("--name", arguments_.model, "The model's name; by default a unique one")->type_name("MODEL");
    command.add_flag("--replace", arguments_.replace, "Replace a model of that name");
    AddLabelsAndExpiry(command);
  }

  // Returns --arch.
  CLI::Option& AddFitOptions(CLI::App& command) {
    command.add_option("--task", arguments_.task, "What to fit; by default it follows from the file");
    CLI::Option* architecture = command.add_option("--arch", arguments_.architecture, "One of `inr architectures`");
    command.add_option("--encoding", arguments_.encoding, "Put this encoding before the network, in place of its own");
    command.add_option("--preset", arguments_.preset, "Our tuning, the default, or the published recipe")
        ->type_name("fast|paper");
    AddPairs(command, "--set", arguments_.settings, "Set an option of the architecture; may be repeated");
    command.add_option("--steps", arguments_.steps, "Stop after this many steps");
    command.add_option("--time", arguments_.time, "Stop after training this long, such as 10s")->type_name("DURATION");
    command.add_option("--target-psnr", arguments_.target_psnr, "Stop at this training PSNR")->type_name("DB");
    command.add_option("--max-parameters", arguments_.max_parameters, "Store at most this many numbers");
    command.add_option("--batch", arguments_.batch_size, "Samples per step, or rays for a scene");
    command.add_option("--seed", arguments_.seed, "Seeds the weights and the sampling");
    return *architecture;
  }

  void AddGradientPsnr(CLI::App& command) {
    command.add_flag("--gradient-psnr", arguments_.gradient_psnr, "Score the gradients too");
  }

  // What only a fit that is stored can use. Returns --reference.
  CLI::Option& AddJobOptions(CLI::App& command) {
    command.add_option("--extractor", arguments_.extractor, "Pretrained safetensors weights for incode's extractor")
        ->type_name("FILE");
    command
        .add_option("--hold-out", arguments_.hold_out, "Keep this share of the samples from the fit, and score on them")
        ->type_name("SHARE");
    AddBounds(command, "The box that a scene lies in; by default it is worked out");
    AddGradientPsnr(command);
    return *command
                .add_option("--reference", arguments_.reference,
                            "Score against this picture or scene, unseen by the fit")
                ->type_name("PATH");
  }

  void AddLevel(CLI::App& command) {
    command.add_option("--level", arguments_.level, "A band-limited model's level of detail; 0 is the coarsest");
  }

  void AddView(CLI::App& command, const char* output) {
    Require(command, "-o,--output", arguments_.output, output);
    command.add_option("--scale", arguments_.scale, "Output pixels per input pixel");
    command.add_option("--size", arguments_.size, "The output's size, in place of --scale")->type_name("WxH");
    command.add_option("--region", arguments_.region, "The part to render, in input pixels, x first")
        ->type_name("START:END,START:END");
  }

  void AddCameras(CLI::App& command) {
    command.option_defaults()->group("For a scene");
    command.add_option("--orbit", arguments_.orbit, "This many frames of a loop among the training cameras");
    command.add_option("--cameras", arguments_.cameras, "A camera file, or a scene's folder or archive")
        ->type_name("PATH");
    command.add_option("--split", arguments_.split, "The model's own cameras")->type_name("train|test");
    command.add_option("--frames", arguments_.frames, "This many frames along a path through those cameras");
    command.add_option("--background", arguments_.background, "From 0 to 1; by default the scene's")
        ->type_name("R,G,B");
    command.add_flag("--depth", arguments_.depth, "Also write NAME.depth.npy");
    command.add_flag("--opacity", arguments_.opacity, "Also write NAME.opacity.npy");
    command.add_flag("--normals", arguments_.normals, "Also write NAME.normals.npy");
  }

  void AddSource(CLI::App& command) {
    command.add_option("MODEL", arguments_.model, "A model's name")->type_name("");
    command.add_option("--job", arguments_.job, "Use a job's latest weights in place of a model")->type_name("JOB");
  }

  void AddFitting() {
    CLI::App& fit = AddCommand(app_, "fit", "Fit a model to a picture or a scene, and print its name", Fit);
    AddInput(fit);
    AddNewModel(fit);
    AddFitOptions(fit);
    AddJobOptions(fit);
    fit.add_option("--from", arguments_.from_model, "Start from this model's weights")->type_name("MODEL");
    fit.add_flag("--detach", arguments_.detach, "Print the job's id and do not wait");

    CLI::App& upscale = AddCommand(app_, "upscale", "Fit a picture and render it, storing nothing", Upscale);
    Require(upscale, "INPUT", arguments_.input, "A PNG, JPEG, WebP, TIFF, EXR or .npy file");
    AddView(upscale, "A .png, .jpg, .webp, .tif, .exr, .npy or .raw file");
    AddFitOptions(upscale);
  }

  void AddAnswering() {
    CLI::App& render = AddCommand(app_, "render", "Render a picture at any size, or a scene from any cameras", Render);
    AddSource(render);
    AddView(render, "A .png, .jpg, .webp, .tif, .exr, .npy or .raw file, or a folder for a scene's views");
    AddLevel(render);
    AddCameras(render);

    CLI::App& mesh = AddCommand(app_, "mesh", "Extract a coloured mesh of a scene's surface", Mesh);
    AddSource(mesh);
    Require(mesh, "-o,--output", arguments_.output, "A .ply, .obj or .glb file");
    mesh.add_option("--resolution", arguments_.resolution, "Cells along the longest side");
    mesh.add_option("--threshold", arguments_.threshold, "The density at the surface, per unit of length");
    AddBounds(mesh, "The box to extract from; by default the scene's bounds");

    CLI::App& query = AddCommand(app_, "query", "Evaluate a model at points, or along rays", Query);
    AddSource(query);
    query.add_option("--points", arguments_.input, "A .npy file of N x d coordinates, x first")->type_name("FILE");
    query.add_option("--rays", arguments_.rays, "For a scene: a .npy file of N x 6 origins and directions")
        ->type_name("FILE");
    Require(query, "-o,--output", arguments_.output, "The .npy file for the N x channels values");
    query
        .add_option("--derivative", arguments_.derivative,
                    "Write N x channels x d gradients, or N x channels Laplacians")
        ->type_name("gradient|laplacian");
    AddLevel(query);

    CLI::App& evaluate = AddCommand(app_, "evaluate", "Score a model against a picture or a scene", Evaluate);
    Require(evaluate, "MODEL", arguments_.model, "A model's name");
    evaluate.add_option("--reference", arguments_.reference, "The truth, at any size")->required()->type_name("PATH");
    AddLevel(evaluate);
    AddGradientPsnr(evaluate);
  }

  void AddComparing() {
    CLI::App& compare =
        AddCommand(app_, "compare", "Fit several architectures at an equal budget, and report", Compare);
    compare.add_option("INPUT", arguments_.inputs, "Pictures, folders of them, or scenes")->required()->type_name("");
    compare.add_option("-o,--output", arguments_.output, "The folder for the tables and the page")
        ->required()
        ->type_name("DIR");
    AddFitOptions(compare).description("Some of `inr architectures`")->required()->type_name("A,B,...");
    AddJobOptions(compare)
        .description("Score against this picture, or against each input's namesake in this folder")
        ->type_name("PATH");
    compare
        .add_option("--sweep", arguments_.sweep, "Try each value of an option, or of batch, steps or max-parameters")
        ->type_name("OPTION=V1,V2,...");
    compare.add_option("--seeds", arguments_.seeds, "Repeat each fit with this many seeds, from --seed on");
    compare.add_flag("--keep", arguments_.keep, "Leave the signals, jobs and models on the server");
    AddLabels(compare);
  }

  void AddJobs() {
    CLI::App& jobs = AddGroup("jobs", "List, follow, cancel and delete jobs");
    AddCommand(jobs, "list", "List jobs, newest first", ListJobs)
        .add_option("--state", arguments_.state, "Only queued, running, succeeded, failed or cancelled jobs");
    const auto add = [&](const char* name, const char* description, Command command) {
      Require(AddCommand(jobs, name, description, command), "JOB", arguments_.job, "A job's id");
    };
    add("get", "Describe a job", GetJob);
    add("watch", "Print a line for each change until the job ends", WatchJob);
    add("wait", "Wait for a job, and print its model's name", WaitForJob);
    add("cancel", "Cancel a queued or running job", CancelJob);
    add("delete", "Forget a job that has ended; its model stays", DeleteJob);
  }

  void AddSignals() {
    CLI::App& signals = AddGroup("signals", "Upload, list and delete signals");
    CLI::App& upload = AddCommand(signals, "upload",
                                  "Store a picture, a scene or safetensors weights, and print its id", UploadSignal);
    AddInput(upload);
    AddLabelsAndExpiry(upload);
    AddCommand(signals, "list", "List signals, newest first", ListSignals);
    const auto add = [&](const char* name, const char* description, Command command) {
      Require(AddCommand(signals, name, description, command), "SIGNAL", arguments_.signal, "A signal's id");
    };
    add("get", "Describe a signal", GetSignal);
    add("delete", "Delete a signal", DeleteSignal);
  }

  void AddModels() {
    CLI::App& models = AddGroup("models", "List, delete, export and import models");
    AddCommand(models, "list", "List models, newest first", ListModels);
    const auto add = [&](const char* name, const char* description, Command command) -> CLI::App& {
      return Require(AddCommand(models, name, description, command), "MODEL", arguments_.model, "A model's name");
    };
    add("get", "Describe a model", GetModel);
    add("delete", "Delete a model", DeleteModel);
    Require(add("export", "Write a model's file", ExportModel), "-o,--output", arguments_.output, "The file to write");
    CLI::App& import_model = AddCommand(models, "import", "Store a model's file, and print its name", ImportModel);
    AddNewModel(Require(import_model, "FILE", arguments_.input, "A file from `inr models export`"));
  }

  CLI::App app_{"Fits implicit neural representations on an inrd server, and queries them.", "inr"};
  Arguments& arguments_;
  Command chosen_ = nullptr;
};

}  // namespace

absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv, Arguments& arguments) {
  return Grammar(arguments).Parse(argc, argv);
}

}  // namespace inr::cli
