#include "client/cli/requests.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

#include "server/base/status.h"

namespace inr::cli {
namespace {

absl::StatusOr<google::protobuf::Duration> ParseDuration(std::string_view flag, std::string_view text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || absl::AbsDuration(duration) == absl::InfiniteDuration()) {
    return Invalid(flag, ": ", Quoted(text), " is not a duration such as 500ms, 10s, 5m or 1h30m");
  }
  google::protobuf::Duration message;
  message.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  message.set_nanos(absl::ToInt64Nanoseconds(duration));
  return message;
}

// A later value for a name replaces an earlier one.
absl::Status ParsePairs(std::string_view flag, const std::vector<std::string>& texts,
                        google::protobuf::Map<std::string, std::string>& pairs) {
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return Invalid(flag, ": ", Quoted(text), " is not NAME=VALUE");
    pairs[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return absl::OkStatus();
}

// A request with the labels and the lifetime that every new resource takes.
template <typename Request>
absl::StatusOr<Request> WithLabelsAndTtl(const Arguments& arguments) {
  Request request;
  INR_RETURN_IF_ERROR(ParsePairs("--label", arguments.labels, *request.mutable_labels()));
  if (arguments.expire) {
    INR_ASSIGN_OR_RETURN(*request.mutable_ttl(), ParseDuration("--expire", *arguments.expire));
  }
  return request;
}

constexpr std::pair<std::string_view, v1::View::Format> kPictureExtensions[] = {
    {".png", v1::View::PNG},   {".jpg", v1::View::JPEG}, {".jpeg", v1::View::JPEG},
    {".webp", v1::View::WEBP}, {".tif", v1::View::TIFF}, {".tiff", v1::View::TIFF},
    {".exr", v1::View::EXR},   {".npy", v1::View::NPY},  {".raw", v1::View::RAW},
};
constexpr std::pair<std::string_view, v1::ExtractMeshRequest::Format> kMeshExtensions[] = {
    {".ply", v1::ExtractMeshRequest::PLY},
    {".obj", v1::ExtractMeshRequest::OBJ},
    {".glb", v1::ExtractMeshRequest::GLB},
};

template <typename Format, size_t kCount>
absl::StatusOr<Format> FormatOf(const std::string& path, const std::pair<std::string_view, Format> (&formats)[kCount]) {
  const std::string given = absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  std::string known;
  for (const auto& [extension, format] : formats) {
    if (given == extension) return format;
    absl::StrAppend(&known, " ", extension);
  }
  return Invalid("--output: ", Quoted(path), " must end in one of", known);
}

absl::Status ParseSize(std::string_view text, google::protobuf::RepeatedField<int64_t>& size) {
  for (const std::string_view side : absl::StrSplit(text, absl::ByAnyChar("xX"))) {
    if (!absl::SimpleAtoi(side, size.Add())) return Invalid("--size: ", Quoted(text), " is not WxH, such as 1920x1080");
  }
  return absl::OkStatus();
}

// False unless `text` is START:END for each axis.
bool ParseRanges(std::string_view text, google::protobuf::RepeatedPtrField<v1::Range>& ranges) {
  for (const std::string_view axis : absl::StrSplit(text, ',')) {
    const std::vector<std::string_view> ends = absl::StrSplit(axis, ':');
    double start = 0;
    double end = 0;
    if (ends.size() != 2 || !absl::SimpleAtod(ends[0], &start) || !absl::SimpleAtod(ends[1], &end)) return false;
    v1::Range& range = *ranges.Add();
    range.set_start(start);
    range.set_end(end);
  }
  return true;
}

absl::Status ParseBounds(std::string_view text, google::protobuf::RepeatedField<double>& corners) {
  google::protobuf::RepeatedPtrField<v1::Range> ranges;
  if (!ParseRanges(text, ranges) || ranges.size() != 3)
    return Invalid("--bounds: ", Quoted(text), " is not X0:X1,Y0:Y1,Z0:Z1, such as -1:1,-1:1,0:0.5");
  for (const v1::Range& range : ranges) corners.Add(range.start());
  for (const v1::Range& range : ranges) corners.Add(range.end());
  return absl::OkStatus();
}

absl::Status ParseBackground(std::string_view text, google::protobuf::RepeatedField<double>& colour) {
  for (const std::string_view channel : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtod(channel, colour.Add()))
      return Invalid("--background: ", Quoted(text), " is not R,G,B, such as 1,1,1");
  }
  return absl::OkStatus();
}

// For a field whose 0 means that it is not set.
absl::StatusOr<int> Count(std::string_view flag, std::optional<int> given) {
  if (given && *given < 1) return Invalid(flag, ": ", *given, " must be at least 1");
  return given.value_or(0);
}

}  // namespace

absl::StatusOr<v1::FitOptions> MakeFitOptions(const Arguments& arguments) {
  v1::FitOptions options;
  options.set_task(arguments.task);
  options.set_architecture(arguments.architecture);
  options.set_preset(arguments.preset);
  options.set_encoding_name(arguments.encoding);
  if (arguments.hold_out) options.set_hold_out(*arguments.hold_out);
  if (arguments.bounds) INR_RETURN_IF_ERROR(ParseBounds(*arguments.bounds, *options.mutable_bounds()));
  options.set_score_gradients(arguments.gradient_psnr);
  INR_RETURN_IF_ERROR(ParsePairs("--set", arguments.settings, *options.mutable_settings()));
  if (arguments.time) {
    INR_ASSIGN_OR_RETURN(*options.mutable_time(), ParseDuration("--time", *arguments.time));
  }
  if (arguments.steps) options.set_steps(*arguments.steps);
  if (arguments.target_psnr) options.set_target_psnr(*arguments.target_psnr);
  if (arguments.max_parameters) options.set_max_parameters(*arguments.max_parameters);
  if (arguments.batch_size) options.set_batch_size(*arguments.batch_size);
  if (arguments.seed) options.set_seed(*arguments.seed);
  return options;
}

absl::StatusOr<v1::CreateJobRequest> MakeCreateJobRequest(const Arguments& arguments) {
  INR_ASSIGN_OR_RETURN(auto request, WithLabelsAndTtl<v1::CreateJobRequest>(arguments));
  INR_ASSIGN_OR_RETURN(*request.mutable_options(), MakeFitOptions(arguments));
  if (arguments.from_model == "") return Invalid("--from: the model's name is empty");
  request.set_from_model(arguments.from_model.value_or(""));
  request.set_model(arguments.model);
  request.set_replace(arguments.replace);
  return request;
}

absl::StatusOr<v1::UploadSignalRequest> MakeUploadSignalRequest(const Arguments& arguments) {
  return WithLabelsAndTtl<v1::UploadSignalRequest>(arguments);
}

absl::StatusOr<v1::ImportModelRequest> MakeImportModelRequest(const Arguments& arguments) {
  INR_ASSIGN_OR_RETURN(auto request, WithLabelsAndTtl<v1::ImportModelRequest>(arguments));
  request.set_name(arguments.model);
  request.set_replace(arguments.replace);
  return request;
}

absl::StatusOr<v1::Source> MakeSource(const Arguments& arguments) {
  if (arguments.model.empty() == arguments.job.empty()) return Invalid("give either MODEL or --job JOB");
  v1::Source source;
  if (arguments.job.empty()) {
    source.set_model(arguments.model);
  } else {
    source.set_job(arguments.job);
  }
  return source;
}

absl::StatusOr<v1::View> MakeView(const Arguments& arguments) {
  v1::View view;
  INR_ASSIGN_OR_RETURN(const v1::View::Format format, FormatOf(arguments.output, kPictureExtensions));
  view.set_format(format);
  if (arguments.level) view.set_level(*arguments.level);
  if (arguments.scale) view.set_scale(*arguments.scale);
  if (arguments.size) INR_RETURN_IF_ERROR(ParseSize(*arguments.size, *view.mutable_size()));
  if (arguments.region && !ParseRanges(*arguments.region, *view.mutable_region()))
    return Invalid("--region: ", Quoted(*arguments.region), " is not START:END for each axis, such as 0:100,20.5:80");
  return view;
}

bool AsksForViews(const Arguments& arguments) {
  return arguments.orbit || arguments.cameras || arguments.split || arguments.frames || arguments.background ||
         arguments.depth || arguments.opacity || arguments.normals;
}

absl::StatusOr<v1::RenderViewsRequest> MakeRenderViewsRequest(const Arguments& arguments) {
  using Request = v1::RenderViewsRequest;
  const bool sources[] = {arguments.orbit.has_value(), arguments.cameras.has_value(), arguments.split.has_value()};
  if (std::ranges::count(sources, true) != 1)
    return Invalid("a scene's views need one of --orbit N, --cameras PATH and --split train|test");
  if (arguments.scale || arguments.region || arguments.level)
    return Invalid("--scale, --region and --level are for pictures; a scene's views take --size");
  if (arguments.orbit && arguments.frames) return Invalid("--frames: it goes with --cameras or --split, not --orbit");
  Request request;
  INR_ASSIGN_OR_RETURN(*request.mutable_source(), MakeSource(arguments));
  INR_ASSIGN_OR_RETURN(const int orbit_frames, Count("--orbit", arguments.orbit));
  INR_ASSIGN_OR_RETURN(const int path_frames, Count("--frames", arguments.frames));
  request.set_orbit_frames(orbit_frames);
  request.set_path_frames(path_frames);
  if (arguments.size) INR_RETURN_IF_ERROR(ParseSize(*arguments.size, *request.mutable_size()));
  if (arguments.background) INR_RETURN_IF_ERROR(ParseBackground(*arguments.background, *request.mutable_background()));
  request.add_outputs(Request::COLOUR);
  if (arguments.depth) request.add_outputs(Request::DEPTH);
  if (arguments.opacity) request.add_outputs(Request::OPACITY);
  if (arguments.normals) request.add_outputs(Request::NORMALS);
  request.set_format(v1::View::PNG);
  request.set_float_format(v1::View::NPY);
  return request;
}

absl::StatusOr<v1::ExtractMeshRequest> MakeExtractMeshRequest(const Arguments& arguments) {
  v1::ExtractMeshRequest request;
  INR_ASSIGN_OR_RETURN(*request.mutable_source(), MakeSource(arguments));
  INR_ASSIGN_OR_RETURN(const v1::ExtractMeshRequest::Format format, FormatOf(arguments.output, kMeshExtensions));
  INR_ASSIGN_OR_RETURN(const int resolution, Count("--resolution", arguments.resolution));
  request.set_format(format);
  request.set_resolution(resolution);
  if (arguments.threshold) request.set_threshold(*arguments.threshold);
  if (arguments.bounds) INR_RETURN_IF_ERROR(ParseBounds(*arguments.bounds, *request.mutable_bounds()));
  return request;
}

absl::StatusOr<client::QueryOptions> MakeQueryOptions(const Arguments& arguments) {
  client::QueryOptions options{.level = arguments.level};
  if (arguments.derivative &&
      !v1::QueryRequest::Derivative_Parse(absl::AsciiStrToUpper(*arguments.derivative), &options.derivative)) {
    return Invalid("--derivative: ", Quoted(*arguments.derivative), " is not gradient or laplacian");
  }
  return options;
}

v1::EvaluateModelRequest MakeEvaluateModelRequest(const Arguments& arguments) {
  v1::EvaluateModelRequest request;
  request.set_name(arguments.model);
  request.set_score_gradients(arguments.gradient_psnr);
  if (arguments.level) request.set_level(*arguments.level);
  return request;
}

absl::StatusOr<v1::Job::State> MakeStateFilter(const Arguments& arguments) {
  v1::Job::State state = v1::Job::STATE_UNSPECIFIED;
  if (arguments.state && !v1::Job::State_Parse(absl::AsciiStrToUpper(*arguments.state), &state)) {
    return Invalid("--state: ", Quoted(*arguments.state), " is not queued, running, succeeded, failed or cancelled");
  }
  return state;
}

}  // namespace inr::cli
