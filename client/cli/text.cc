#include "client/cli/text.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <iterator>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"

#include "server/base/status.h"

namespace inr::cli {
namespace {

using absl::StrCat;
using Row = std::vector<std::string>;

// Names and values, without the values that are empty.
std::string Fields(std::vector<Row> fields) {
  std::erase_if(fields, [](const Row& field) { return field[1].empty(); });
  return Table(fields);
}

std::string Time(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(time.seconds()), absl::UTCTimeZone());
}

std::string Seconds(double seconds) { return std::format("{:.2f} s", seconds); }

std::string Decibels(double psnr) { return std::format("{:.2f} dB", psnr); }

std::string Pairs(const google::protobuf::Map<std::string, std::string>& pairs) {
  return absl::StrJoin(std::map<std::string, std::string>(pairs.begin(), pairs.end()), " ", absl::PairFormatter("="));
}

// An enumeration's value as the command line has it: O_MOMS is o-moms.
std::string AsTyped(std::string_view name) { return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}}); }

// Appends each field that is set, at any depth.
void AppendSettings(const google::protobuf::Message& options,
                    std::vector<std::pair<std::string, std::string>>& settings) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  options.GetReflection()->ListFields(options, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr) {
      AppendSettings(options.GetReflection()->GetMessage(options, field), settings);
      continue;
    }
    std::string value;
    google::protobuf::TextFormat::PrintFieldValueToString(options, field, /*index=*/-1, &value);
    settings.emplace_back(field->name(), AsTyped(value));
  }
}

std::string Settings(const v1::FitOptions& options) {
  return absl::StrJoin(SettingsOf(options), " ", absl::PairFormatter("="));
}

using Numbers = google::protobuf::RepeatedField<double>;

// As --background takes them. Adding 0 takes the sign from -0.
std::string Rounded(const Numbers& numbers) {
  return absl::StrJoin(numbers, ",",
                       [](std::string* out, double x) { *out += StrCat(std::round(x * 1e3) / 1e3 + 0.0); });
}

std::string Background(const v1::SceneLayout& layout) {
  const std::string colour = Rounded(layout.background());
  return colour == "1,1,1" ? "white" : colour == "0,0,0" ? "black" : colour;
}

// As --bounds takes them, to a thousandth of their size however far they are from the origin.
std::string Bounds(const v1::SceneLayout& layout) {
  std::vector<std::string> ranges;
  for (int i = 0; i < std::min(layout.lower_size(), layout.upper_size()); ++i) {
    const int decimals = std::clamp(3 - std::floor(std::log10(std::abs(layout.upper(i) - layout.lower(i)))), 0.0, 15.0);
    ranges.push_back(std::format("{0:.{2}f}:{1:.{2}f}", layout.lower(i), layout.upper(i), decimals));
  }
  return absl::StrJoin(ranges, ",");
}

std::vector<Row> LayoutFields(const v1::Domain& domain) {
  if (!domain.scene().has_layout()) return {};
  const v1::SceneLayout& layout = domain.scene().layout();
  return {{"space", AsTyped(v1::SceneLayout::Space_Name(layout.space()))},
          {"bounds", Bounds(layout)},
          {"up", Rounded(layout.up())},
          {"background", Background(layout)}};
}

// Empty for weights, which have no domain.
std::string Samples(const v1::Domain& domain) {
  if (domain.has_scene()) return domain.scene().convention() + " scene";
  if (domain.size().empty()) return "";
  const std::string& type = v1::ElementType_Name(domain.element_type());
  return StrCat(absl::StrJoin(domain.size(), "x"), " ", domain.channels(), "x",
                absl::AsciiStrToLower(absl::StripPrefix(type, "ELEMENT_TYPE_")));
}

std::string Views(const v1::Scene& scene) {
  std::set<std::string> sizes;
  for (const v1::Scene::View& view : scene.views())
    sizes.insert(StrCat(view.camera().width(), "x", view.camera().height()));
  return StrCat(Counted(scene.views_size(), "view"), " of ",
                sizes.size() == 1 ? *sizes.begin() : Counted(std::ssize(sizes), "size"), ", ",
                std::ranges::count_if(scene.views(), &v1::Scene::View::held_out), " held out",
                scene.missing().empty() ? "" : StrCat(", ", scene.missing_size(), " more skipped"));
}

std::string Description(const v1::Domain& domain) {
  if (domain.size().empty() && !domain.has_scene()) return "";
  return StrCat(Samples(domain), ", ",
                domain.has_scene() ? Views(domain.scene())
                                   : StrCat("values from ", domain.min_value(), " to ", domain.max_value()),
                domain.has_alpha() ? ", alpha" : "", domain.icc_profile().empty() ? "" : ", colour profile");
}

std::vector<Row> FindingFields(const v1::Model& model) {
  std::vector<Row> fields = LayoutFields(model.domain());
  for (const v1::Score& score : model.scores())
    fields.push_back({SplitName(score.split()), Summary(score, model.domain())});
  std::string levels;
  for (int i = 0; i < model.levels_size(); ++i)
    absl::StrAppend(&levels, i > 0 ? ", " : "", i, ": ", Band(model.levels(i)));
  if (!levels.empty()) fields.push_back({"levels", levels + " cycles across the signal"});
  return fields;
}

// Ends at a full stop that a capital follows, which that of "et al. 2020" is not.
std::string_view FirstSentence(std::string_view text) {
  for (size_t end = text.find(". "); end != std::string_view::npos; end = text.find(". ", end + 1)) {
    if (end + 2 < text.size() && absl::ascii_isupper(text[end + 2])) return text.substr(0, end + 1);
  }
  return text;
}

std::string OptionTable(const google::protobuf::RepeatedPtrField<v1::Option>& options, std::string_view title) {
  if (options.empty()) return "";
  std::vector<Row> rows = {{"OPTION", "FAST", "PAPER", "MEANING"}};
  for (const v1::Option& option : options) {
    rows.push_back({option.name(), option.default_value(), option.paper_value().empty() ? "-" : option.paper_value(),
                    StrCat(option.description(), " (", option.allowed(), ")")});
  }
  return StrCat("\n", title, "\n", Table(rows));
}

std::string Psnr(const v1::Job& job) { return job.steps() > 0 ? Decibels(job.progress().psnr()) : ""; }

}  // namespace

std::string Json(const google::protobuf::Message& message) {
  std::string json;
  const absl::Status status =
      google::protobuf::json::MessageToJsonString(message, &json, {.always_print_fields_with_no_presence = true});
  ABSL_CHECK_OK(status);
  return json + "\n";
}

std::string Summary(const v1::Progress& progress) {
  const double rate = progress.samples_per_second();
  return std::format("step {}, {:.1f} dB, {} samples/s, {:.0f} s left", progress.step(), progress.psnr(),
                     rate < 1e6 ? std::format("{:.0f}k", rate / 1e3) : std::format("{:.1f}M", rate / 1e6),
                     progress.seconds_left());
}

std::string Summary(const v1::Score& score, const v1::Domain& domain) {
  std::string line =
      std::format("PSNR {} (peak {:.6g}), SSIM {:.4f}", Decibels(score.psnr()), score.peak(), score.ssim());
  if (score.has_gradient_psnr()) line += ", gradient PSNR " + Decibels(score.gradient_psnr());
  if (score.views() > 0) line += ", over " + Counted(score.views(), "view");
  if (score.views() > 0 && domain.has_scene()) line += " on " + Background(domain.scene().layout());
  return line;
}

std::string Counted(int64_t count, std::string_view noun) { return StrCat(count, " ", noun, count == 1 ? "" : "s"); }

std::string SkippedFrames(const v1::Scene& scene) {
  if (scene.missing().empty()) return "";
  const auto quote = [](std::string* out, const std::string& name) { *out += Quoted(name); };
  return StrCat("Skipped ", Counted(scene.missing_size(), "frame"),
                " whose picture is missing: ", absl::StrJoin(scene.missing(), ", ", quote), "\n");
}

std::string Table(const std::vector<Row>& rows) {
  std::vector<int> widths;
  for (const Row& row : rows) {
    widths.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += std::format("{:{}}", row[i], widths[i] + 2);
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

std::string SplitName(v1::Score::Split split) { return AsTyped(v1::Score::Split_Name(split)); }

std::string Band(const v1::Level& level) {
  return absl::StrJoin(level.band(), "x",
                       [](std::string* out, double cycles) { *out += std::format("{:.5g}", cycles); });
}

std::vector<std::pair<std::string, std::string>> SettingsOf(const v1::FitOptions& options) {
  std::vector<std::pair<std::string, std::string>> settings;
  AppendSettings(options.encoding(), settings);
  AppendSettings(options.network(), settings);
  AppendSettings(options.training(), settings);
  AppendSettings(options.radiance(), settings);
  return settings;
}

std::string Psnrs(const v1::Model& model) {
  return absl::StrJoin(model.scores(), ", ", [](std::string* out, const v1::Score& score) {
    absl::StrAppend(out, Decibels(score.psnr()), " (", SplitName(score.split()), ")");
  });
}

std::string Findings(const v1::Model& model) { return Fields(FindingFields(model)); }

std::string Text(const v1::Job& job) {
  return Fields({
      {"id", job.id()},
      {"state", v1::Job::State_Name(job.state())},
      {"error", job.error()},
      {"model", job.model()},
      {"task", job.options().task()},
      {"architecture", job.options().architecture()},
      {"preset", job.options().preset()},
      {"encoding", job.options().encoding_name()},
      {"settings", Settings(job.options())},
      {"progress", job.state() == v1::Job::RUNNING ? Summary(job.progress()) : ""},
      {"steps", StrCat(job.steps())},
      {"trained", Seconds(job.train_seconds())},
      {"training PSNR", Psnr(job)},
      {"attempts", StrCat(job.attempts())},
      {"labels", Pairs(job.labels())},
      {"created", Time(job.create_time())},
      {"started", Time(job.start_time())},
      {"ended", Time(job.end_time())},
      {"expires", Time(job.expire_time())},
  });
}

std::string Text(const v1::Model& model) {
  std::vector<Row> fields = {
      {"name", model.name()},
      {"samples", Description(model.domain())},
      {"task", model.options().task()},
      {"architecture", model.options().architecture()},
      {"preset", model.options().preset()},
      {"encoding", model.options().encoding_name()},
      {"settings", Settings(model.options())},
      {"parameters", StrCat(model.parameter_count(), " stored, ", model.trained_parameter_count(), " trained")},
      {"steps", StrCat(model.steps())},
  };
  std::ranges::move(FindingFields(model), std::back_inserter(fields));
  fields.insert(fields.end(), {
                                  {"bytes", StrCat(model.size_bytes())},
                                  {"job", model.job_id()},
                                  {"labels", Pairs(model.labels())},
                                  {"created", Time(model.create_time())},
                                  {"expires", Time(model.expire_time())},
                              });
  return Fields(std::move(fields));
}

std::string Text(const v1::Architecture& architecture) {
  return StrCat(architecture.name(), ": ", architecture.description(), "\n",
                OptionTable(architecture.options(), "For a 768x512 photograph:"),
                OptionTable(architecture.scene_options(), "For a scene of 100 views:"),
                "\nChange one with --set OPTION=VALUE.\n");
}

std::string Text(const v1::Signal& signal) {
  std::vector<Row> fields = {
      {"id", signal.id()}, {"format", signal.format()}, {"samples", Description(signal.domain())}};
  std::ranges::move(LayoutFields(signal.domain()), std::back_inserter(fields));
  fields.insert(fields.end(), {
                                  {"bytes", StrCat(signal.size_bytes())},
                                  {"sha256", signal.sha256()},
                                  {"labels", Pairs(signal.labels())},
                                  {"created", Time(signal.create_time())},
                                  {"expires", Time(signal.expire_time())},
                              });
  return Fields(std::move(fields));
}

std::string Text(const v1::ListJobsResponse& list) {
  std::vector<Row> rows = {{"ID", "STATE", "MODEL", "STEPS", "TRAINED", "PSNR", "CREATED"}};
  for (const v1::Job& job : list.jobs()) {
    rows.push_back({job.id(), v1::Job::State_Name(job.state()), job.model(), StrCat(job.steps()),
                    Seconds(job.train_seconds()), Psnr(job), Time(job.create_time())});
  }
  return Table(rows);
}

std::string Text(const v1::ListModelsResponse& list) {
  std::vector<Row> rows = {{"NAME", "SAMPLES", "ARCHITECTURE", "PARAMETERS", "BYTES", "PSNR", "CREATED"}};
  for (const v1::Model& model : list.models()) {
    rows.push_back({model.name(), Samples(model.domain()), model.options().architecture(),
                    StrCat(model.parameter_count()), StrCat(model.size_bytes()), Psnrs(model),
                    Time(model.create_time())});
  }
  return Table(rows);
}

std::string Text(const v1::ListSignalsResponse& list) {
  std::vector<Row> rows = {{"ID", "FORMAT", "SAMPLES", "BYTES", "CREATED"}};
  for (const v1::Signal& signal : list.signals()) {
    rows.push_back({signal.id(), signal.format(), Samples(signal.domain()), StrCat(signal.size_bytes()),
                    Time(signal.create_time())});
  }
  return Table(rows);
}

std::string Text(const v1::ListArchitecturesResponse& list) {
  std::vector<Row> rows = {{"NAME", "FITS", "DESCRIPTION"}};
  for (const v1::Architecture& architecture : list.architectures()) {
    const char* fits = architecture.scene_options().empty() ? "pictures"
                       : architecture.options().empty()     ? "scenes"
                                                            : "both";
    rows.push_back({architecture.name(), fits, std::string(FirstSentence(architecture.description()))});
  }
  return Table(rows) + "\n`inr architectures NAME` lists the options of one.\n";
}

}  // namespace inr::cli
