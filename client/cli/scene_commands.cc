// The commands that only a scene answers.
#include <format>
#include <iostream>
#include <string>
#include <utility>

#include "absl/time/clock.h"

#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/progress_display.h"
#include "client/cli/requests.h"
#include "client/cli/text.h"
#include "client/cli/view_folder.h"
#include "client/cpp/camera_file.h"
#include "client/cpp/client.h"
#include "server/base/status.h"

namespace inr::cli {
namespace {

using Part = v1::RenderViewsResponse::Part;

// The model's own cameras, or a path through them.
absl::Status AddSplit(const Invocation& invocation, v1::RenderViewsRequest& request) {
  const std::string split = invocation.arguments.split.value_or("");
  if (split != "train" && split != "test") return Invalid("--split: ", Quoted(split), " is not train or test");
  if (!request.source().has_model()) return Invalid("--split: it needs a MODEL, since a job does not list its cameras");
  INR_ASSIGN_OR_RETURN(const v1::Model model, invocation.client.GetModel(request.source().model()));
  for (const v1::Scene::View& view : model.domain().scene().views()) {
    if (view.held_out() == (split == "test")) *request.add_cameras() = view.camera();
  }
  if (request.cameras().empty()) return Invalid("--split: model ", Quoted(model.name()), " has no ", split, " views");
  if (request.path_frames() != 0) {
    request.mutable_path()->mutable_keys()->Swap(request.mutable_cameras());
    request.mutable_path()->set_frames(request.path_frames());
    request.clear_path_frames();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RenderViews(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  INR_ASSIGN_OR_RETURN(v1::RenderViewsRequest request, MakeRenderViewsRequest(arguments));
  if (arguments.split) INR_RETURN_IF_ERROR(AddSplit(invocation, request));
  if (arguments.cameras) {
    INR_ASSIGN_OR_RETURN(*request.mutable_camera_file(), client::CameraFileAt(*arguments.cameras));
  }
  ViewFolder folder(arguments.output);
  INR_RETURN_IF_ERROR(folder.Check());

  const absl::Time start = absl::Now();
  int frames = 0;
  {
    ProgressDisplay display;
    const auto begin = [&](const Part& part) {
      frames = part.frames();
      display.Show(1.0 * part.frame() / frames, std::format("frame {} of {}", part.frame() + 1, frames));
      if (arguments.json) INR_RETURN_IF_ERROR(WriteStandardOutput(Json(part)));
      return folder.Begin(part);
    };
    INR_RETURN_IF_ERROR(
        invocation.client.RenderViews(request, begin, [&](std::string_view bytes) { return folder.Append(bytes); }));
  }
  INR_RETURN_IF_ERROR(folder.Finish());
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  std::cerr << std::format("Rendered {} in {:.2f} s: {:.2f} a second\n", Counted(frames, "frame"), seconds,
                           frames / seconds);
  return absl::OkStatus();
}

absl::Status Mesh(const Invocation& invocation) {
  INR_ASSIGN_OR_RETURN(const v1::ExtractMeshRequest request, MakeExtractMeshRequest(invocation.arguments));
  v1::ExtractMeshResponse::Header header;
  INR_RETURN_IF_ERROR(WriteFile(invocation.arguments.output, [&](ByteSink sink) {
    INR_ASSIGN_OR_RETURN(header, invocation.client.ExtractMesh(request, sink));
    return absl::OkStatus();
  }));
  std::cerr << std::format("Wrote {} vertices and {} triangles, at a density of {:.4g}\n", header.vertices(),
                           header.triangles(), header.threshold());
  return WriteStandardOutput(invocation.arguments.json ? Json(header) : "");
}

}  // namespace inr::cli
