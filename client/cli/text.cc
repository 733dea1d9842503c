#include "client/cli/text.h"

#include <algorithm>
#include <format>
#include <map>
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

namespace inr::cli {
namespace {

using absl::StrCat;
using Row = std::vector<std::string>;

// Rows of equal length, in aligned columns.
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

// Appends NAME=VALUE for each field that is set, at any depth.
void AppendSettings(const google::protobuf::Message& options, std::vector<std::string>& settings) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  options.GetReflection()->ListFields(options, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr) {
      AppendSettings(options.GetReflection()->GetMessage(options, field), settings);
      continue;
    }
    std::string value;
    google::protobuf::TextFormat::PrintFieldValueToString(options, field, /*index=*/-1, &value);
    // As --set takes it: O_MOMS is o-moms.
    settings.push_back(StrCat(field->name(), "=", absl::StrReplaceAll(absl::AsciiStrToLower(value), {{"_", "-"}})));
  }
}

std::string Settings(const v1::FitOptions& options) {
  std::vector<std::string> settings;
  AppendSettings(options.encoding(), settings);
  AppendSettings(options.network(), settings);
  AppendSettings(options.training(), settings);
  return absl::StrJoin(settings, " ");
}

std::string Samples(const v1::Domain& domain) {
  const std::string& type = v1::ElementType_Name(domain.element_type());
  return StrCat(absl::StrJoin(domain.size(), "x"), " ", domain.channels(), "x",
                absl::AsciiStrToLower(absl::StripPrefix(type, "ELEMENT_TYPE_")));
}

std::string Description(const v1::Domain& domain) {
  return StrCat(Samples(domain), ", values from ", domain.min_value(), " to ", domain.max_value(),
                domain.has_alpha() ? ", alpha" : "", domain.icc_profile().empty() ? "" : ", colour profile");
}

std::string Scores(const v1::Model& model) {
  return absl::StrJoin(model.scores(), ", ", [](std::string* out, const v1::Score& score) {
    absl::StrAppend(out, Decibels(score.psnr()), " (", absl::AsciiStrToLower(v1::Score::Split_Name(score.split())),
                    ")");
  });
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

std::string Text(const v1::Job& job) {
  return Fields({
      {"id", job.id()},
      {"state", v1::Job::State_Name(job.state())},
      {"error", job.error()},
      {"model", job.model()},
      {"task", job.options().task()},
      {"architecture", job.options().architecture()},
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
  return Fields({
      {"name", model.name()},
      {"samples", Description(model.domain())},
      {"task", model.options().task()},
      {"architecture", model.options().architecture()},
      {"settings", Settings(model.options())},
      {"parameters", StrCat(model.parameter_count(), " stored, ", model.trained_parameter_count(), " trained")},
      {"steps", StrCat(model.steps())},
      {"PSNR", Scores(model)},
      {"bytes", StrCat(model.size_bytes())},
      {"job", model.job_id()},
      {"labels", Pairs(model.labels())},
      {"created", Time(model.create_time())},
      {"expires", Time(model.expire_time())},
  });
}

std::string Text(const v1::Signal& signal) {
  return Fields({
      {"id", signal.id()},
      {"format", signal.format()},
      {"samples", Description(signal.domain())},
      {"bytes", StrCat(signal.size_bytes())},
      {"sha256", signal.sha256()},
      {"labels", Pairs(signal.labels())},
      {"created", Time(signal.create_time())},
      {"expires", Time(signal.expire_time())},
  });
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
                    StrCat(model.parameter_count()), StrCat(model.size_bytes()), Scores(model),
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
  return absl::StrJoin(list.architectures(), "\n", [](std::string* out, const v1::Architecture& architecture) {
    std::vector<Row> rows;
    for (const v1::Option& option : architecture.options()) {
      rows.push_back({StrCat("  ", option.name(), "=", option.default_value()),
                      StrCat(option.description(), " (", option.allowed(), ")")});
    }
    absl::StrAppend(out, architecture.name(), ": ", architecture.description(), "\n", Table(rows));
  });
}

}  // namespace inr::cli
