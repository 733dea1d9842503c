#include "client/cli/compare/tables.h"

#include <algorithm>
#include <format>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "client/cli/text.h"

namespace inr::cli {
namespace {

using absl::StrCat;

Cell CellOf(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

size_t CountFitted(const Trials& trials) {
  return std::ranges::count_if(trials, [](const Trial* trial) { return trial->model.has_value(); });
}

SheetRow VariantCells(const Variant& variant) {
  return {{"architecture", variant.options.architecture()}, {"sweep", variant.swept}};
}

}  // namespace

Sheet SummarySheet(const Results& results) {
  Sheet sheet;
  for (size_t variant = 0; variant < results.design.variants.size(); ++variant) {
    const Trials trials = results.Of(variant);
    SheetRow& row = sheet.emplace_back(VariantCells(results.design.variants[variant]));
    row.emplace_back("fits", static_cast<double>(CountFitted(trials)));
    row.emplace_back("failed", static_cast<double>(trials.size() - CountFitted(trials)));
    for (const Measure& measure : Measures()) {
      const std::optional<Statistic> statistic = Summarize(trials, measure);
      row.emplace_back(measure.key + "_mean", statistic ? Cell(statistic->mean) : Cell());
      row.emplace_back(measure.key + "_sd", statistic ? CellOf(statistic->deviation) : Cell());
    }
  }
  return sheet;
}

Sheet FitsSheet(const Results& results) {
  Sheet sheet;
  const std::vector<Measure> measures = Measures();
  for (const Trial& trial : results.trials) {
    SheetRow& row = sheet.emplace_back(VariantCells(results.design.variants[trial.variant]));
    row.emplace(row.begin(), "input", results.inputs[trial.input].name);
    row.emplace_back("seed", StrCat(trial.seed));  // As text, since a double cannot hold every seed.
    for (const Measure& measure : measures) row.emplace_back(measure.key, CellOf(measure.Of(trial)));
    row.emplace_back("energy_outside_band", trial.plates.empty() ? Cell() : trial.plates.front().energy_outside_band);
    row.emplace_back("job", trial.job);
    row.emplace_back("model", trial.job.empty() ? "" : trial.model.value_or(v1::Model()).name());
    row.emplace_back("error", trial.error);
  }
  return sheet;
}

std::vector<Measure> MeasuresIn(const Results& results) {
  std::vector<Measure> measures = Measures();
  std::erase_if(measures, [&](const Measure& measure) {
    return std::ranges::none_of(results.trials, [&](const Trial& trial) { return measure.Of(trial).has_value(); });
  });
  return measures;
}

StatisticText Show(const std::optional<Statistic>& statistic, const Measure& measure) {
  if (!statistic) return {};
  StatisticText text{.mean = std::format("{:.{}f}", statistic->mean, measure.decimals)};
  if (statistic->deviation && (measure.is_score || *statistic->deviation > 0)) {
    text.deviation = std::format("± {:.{}f}", *statistic->deviation, measure.decimals);
  }
  return text;
}

std::string FitCount(const Trials& trials) {
  const size_t fitted = CountFitted(trials);
  return fitted == trials.size() ? StrCat(fitted) : StrCat(fitted, " of ", trials.size());
}

std::string Protocol(const Results& results) {
  const Design& design = results.design;
  return StrCat(Counted(results.planned(), "fit"), ": ", Counted(design.variants.size(), "variant"), " on ",
                Counted(results.inputs.size(), "input"), " with ", Counted(design.seeds.size(), "seed"),
                ". The budget of each is ", design.budget, ".");
}

std::string StatisticsNote(const Results& results) {
  const size_t inputs = results.inputs.size();
  const size_t seeds = results.design.seeds.size();
  std::string note = inputs * seeds == 1
                         ? "Each row is one fit."
                         : StrCat("Mean ± sample deviation over a row's fits, on ", Counted(inputs, "input"), " with ",
                                  Counted(seeds, "seed"), inputs > 1 && seeds > 1 ? " pooled." : ".");
  note += " PSNR is in dB.";
  if (results.trials.size() < results.planned()) {
    absl::StrAppend(&note, " Interrupted after ", results.trials.size(), " of ", Counted(results.planned(), "fit"),
                    ".");
  }
  return note;
}

std::string SummaryText(const Results& results) {
  const std::vector<Measure> measures = MeasuresIn(results);
  // A title takes two lines, which keeps the columns narrow.
  std::vector<std::vector<std::string>> rows = {{"", ""}, {"ARCHITECTURE", "FITS"}};
  for (const Measure& measure : measures) {
    const std::string title = absl::AsciiStrToUpper(measure.title);
    const size_t space = title.find(' ');
    rows[0].push_back(space == std::string::npos ? "" : title.substr(0, space));
    rows[1].push_back(space == std::string::npos ? title : title.substr(space + 1));
  }
  for (size_t variant = 0; variant < results.design.variants.size(); ++variant) {
    const Trials trials = results.Of(variant);
    rows.push_back({results.design.variants[variant].label(), FitCount(trials)});
    for (const Measure& measure : measures) {
      const StatisticText text = Show(Summarize(trials, measure), measure);
      rows.back().push_back(text.deviation.empty() ? text.mean : StrCat(text.mean, " ", text.deviation));
    }
  }
  std::string text = StrCat(Table(rows), "\n", StatisticsNote(results), "\n");
  for (const Trial& trial : results.trials) {
    if (!trial.error.empty()) absl::StrAppend(&text, "Failed: ", results.Name(trial), ": ", trial.error, "\n");
  }
  return text;
}

}  // namespace inr::cli
