#include "client/cli/compare/page.h"

#include <algorithm>
#include <format>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "client/cli/compare/curves.h"
#include "client/cli/compare/html.h"
#include "client/cli/compare/tables.h"
#include "client/cli/text.h"

namespace inr::cli {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string Note(std::string_view text) { return StrCat(R"(<p class="note">)", Escaped(text), "</p>\n"); }

std::string Section(std::string_view title, std::string_view content, std::string_view id) {
  return std::format("<section id=\"{}\">\n<h2>{}</h2>\n{}</section>\n", id, Escaped(title), content);
}

std::string Folded(std::string_view title, std::string_view content) {
  return content.empty() ? "" : StrCat("<details><summary>", Escaped(title), "</summary>\n", content, "</details>\n");
}

std::string TableOf(std::string_view headings, std::string_view rows) {
  return StrCat(R"(<div class="scroll"><table><thead><tr>)", headings, "</tr></thead><tbody>\n", rows,
                "</tbody></table></div>\n");
}

std::string Picture(std::string_view path, std::string_view description, std::string_view style = "") {
  return std::format(R"(<a href="{0}" class="{2}"><img src="{0}" alt="{1}" title="{1}" loading="lazy"></a>)",
                     Escaped(path), description, style);
}

std::string Percent(double share) { return share < 1e-5 ? "Under 0.001%" : std::format("{:.3g}%", 100 * share); }

class PageWriter {
 public:
  explicit PageWriter(const Results& results) : results_(results), measures_(MeasuresIn(results)) {}

  std::string Body() const {
    std::string body = StrCat("<h1>Comparison</h1>\n<p>", Escaped(Protocol(results_)), "</p>\n");
    body +=
        std::format(R"(<p class="note"><a href="{0}">{0}</a> · <a href="{1}">{1}</a></p>)", kSummaryFile, kFitsFile);
    body += Section("Scores",
                    StrCat(ScoreTable(std::nullopt), Note(StatisticsNote(results_)), Failures(),
                           Folded("Options as fitted", Settings())),
                    "scores");
    if (const std::string charts = Charts(std::nullopt); !charts.empty()) {
      body += Section("Convergence", charts + Note(kCurvesNote), "convergence");
    }
    if (results_.inputs.size() > 1) body += InputTable();
    for (size_t input = 0; input < results_.inputs.size(); ++input) body += InputSection(input);
    return body;
  }

 private:
  static constexpr std::string_view kCurvesNote =
      "The mean over each row's fits, on the samples of the latest steps. A fit that has ended keeps its last value.";
  static constexpr std::string_view kPlatesNote =
      "From the top: the reconstruction; its error, on a logarithmic scale from 1/1000 to 1/4 of the peak; and its "
      "spectrum, out to twice the Nyquist frequency. Scores here are of one seed, on every pixel. The band of a model "
      "without levels ends at its input's Nyquist frequency.";
  static constexpr std::string_view kViewsNote = "The first held-out view, or with none the first training view.";

  size_t variants() const { return results_.design.variants.size(); }

  std::string Label(size_t variant) const {
    return std::format(R"(<i style="background:{}"></i>{})", ColorOf(variant),
                       Escaped(results_.design.variants[variant].label()));
  }

  // Marked if it is a score that no other variant beats.
  std::string StatisticCell(const Measure& measure, size_t variant, std::optional<size_t> input) const {
    const std::optional<Statistic> statistic = Summarize(results_.Of(variant, input), measure);
    bool best = statistic && measure.is_score && variants() > 1;
    for (size_t other = 0; statistic && best && other < variants(); ++other) {
      const std::optional<Statistic> rival = Summarize(results_.Of(other, input), measure);
      best = !rival || rival->mean <= statistic->mean;
    }
    const StatisticText text = Show(statistic, measure);
    return StrCat(best ? R"(<td class="best">)" : "<td>", text.mean,
                  text.deviation.empty() ? "" : StrCat(" <small>", text.deviation, "</small>"), "</td>");
  }

  std::string ScoreTable(std::optional<size_t> input) const {
    std::string headings = "<th>Architecture</th><th>Fits</th>";
    for (const Measure& measure : measures_) StrAppend(&headings, "<th>", measure.title, "</th>");
    std::string rows;
    for (size_t variant = 0; variant < variants(); ++variant) {
      StrAppend(&rows, "<tr><th>", Label(variant), "</th><td>", FitCount(results_.Of(variant, input)), "</td>");
      for (const Measure& measure : measures_) rows += StatisticCell(measure, variant, input);
      rows += "</tr>\n";
    }
    return TableOf(headings, rows);
  }

  // Inputs against variants, by the PSNR that is furthest from the training samples.
  std::string InputTable() const {
    const auto is_psnr = [](const Measure& measure) {
      return measure.key.ends_with("psnr") && !measure.key.ends_with("gradient_psnr");
    };
    const auto measure = std::ranges::find_if(measures_.rbegin(), measures_.rend(), is_psnr);
    if (measure == measures_.rend()) return "";
    std::string headings = "<th>Input</th>";
    for (size_t variant = 0; variant < variants(); ++variant) StrAppend(&headings, "<th>", Label(variant), "</th>");
    std::string rows;
    for (size_t input = 0; input < results_.inputs.size(); ++input) {
      rows +=
          std::format(R"(<tr><th><a href="#input-{}">{}</a></th>)", input + 1, Escaped(results_.inputs[input].name));
      for (size_t variant = 0; variant < variants(); ++variant) rows += StatisticCell(*measure, variant, input);
      rows += "</tr>\n";
    }
    const std::string note = results_.design.seeds.size() > 1 ? Note("Mean ± sample deviation over the seeds.") : "";
    return Section(measure->title + " by input", TableOf(headings, rows) + note, "inputs");
  }

  std::string Failures() const {
    std::string html;
    for (const Trial& trial : results_.trials) {
      if (trial.error.empty()) continue;
      html +=
          std::format("<p class=\"failure\">Failed: {}: {}</p>\n", Escaped(results_.Name(trial)), Escaped(trial.error));
    }
    return html;
  }

  // Those of each variant's first fit.
  std::string Settings() const {
    std::string entries;
    for (size_t variant = 0; variant < variants(); ++variant) {
      for (const Trial* trial : results_.Of(variant)) {
        if (!trial->model) continue;
        const v1::FitOptions& options = trial->model->options();
        const std::string text =
            StrCat("preset=", options.preset(), " batch=", options.batch_size(), " hold_out=", options.hold_out(), " ",
                   absl::StrJoin(SettingsOf(options), " ", absl::PairFormatter("=")));
        entries += std::format("<dt>{} <small>on {}</small></dt><dd>{}</dd>\n", Label(variant),
                               Escaped(results_.inputs[trial->input].name), Escaped(text));
        break;
      }
    }
    return entries.empty() ? "" : StrCat("<dl>", entries, "</dl>\n");
  }

  std::string Charts(std::optional<size_t> input) const {
    const std::vector<Line> by_step = LearningCurves(results_, input, Against::kSteps);
    if (by_step.empty()) return "";
    std::string legend;
    for (size_t variant = 0; variant < variants(); ++variant) StrAppend(&legend, "<span>", Label(variant), "</span>");
    if (std::ranges::any_of(by_step, &Line::dashed)) legend += "<small>Solid: training. Dotted: held-out.</small>";
    return StrCat(R"(<p class="legend">)", legend, R"(</p><div class="charts">)",
                  Chart(LearningCurves(results_, input, Against::kSeconds), "Seconds of training"),
                  Chart(by_step, "Steps"), "</div>\n");
  }

  std::string Figure(const Trial& trial, const Plate& plate, bool with_level) const {
    std::string title = Label(trial.variant);
    if (with_level && plate.level && trial.model) {
      title = std::format("Level {} <small>{} cycles</small>", *plate.level, Band(trial.model->levels(*plate.level)));
    }
    return std::format(
        "<figure><figcaption><b>{}</b>{:.2f} dB, SSIM {:.4f}<br>{} outside the band</figcaption>{}{}{}</figure>\n",
        title, plate.score.psnr(), plate.score.ssim(), Percent(plate.energy_outside_band),
        Picture(plate.reconstruction, "Reconstruction"), Picture(plate.error_map, "Error"),
        Picture(plate.spectrum, "Spectrum"));
  }

  std::string TruthFigure(size_t input, const Plate& plate) const {
    // An unseen copy stands in for the error map, so that the spectra line up.
    return std::format("<figure><figcaption><b>{}</b></figcaption>{}{}{}</figure>\n",
                       results_.inputs[input].reference ? "Reference" : "Input", Picture(plate.reference, "The truth"),
                       Picture(plate.reference, "", "gap"), Picture(plate.reference_spectrum, "Spectrum"));
  }

  std::string InputSection(size_t input) const {
    const auto grid = [](std::string_view figures) { return StrCat("<div class=\"plates\">\n", figures, "</div>\n"); };
    std::string figures;
    std::string views;
    std::string folded;
    for (size_t variant = 0; variant < variants(); ++variant) {
      for (const Trial* trial : results_.Of(variant, input)) {
        if (!trial->view.empty()) {
          views += std::format("<figure><figcaption><b>{}</b></figcaption>{}</figure>\n", Label(variant),
                               Picture(trial->view, "A view"));
        }
        if (trial->plates.empty()) continue;
        if (figures.empty()) figures = TruthFigure(input, trial->plates.front());
        figures += Figure(*trial, trial->plates.front(), /*with_level=*/false);
        if (trial->plates.size() == 1) continue;
        std::string levels;
        for (const Plate& plate : trial->plates) levels.insert(0, Figure(*trial, plate, /*with_level=*/true));
        folded += Folded("Levels of detail of " + results_.design.variants[variant].label(), grid(levels));
      }
    }
    if (results_.inputs.size() > 1)
      folded += Folded("Scores and convergence on this input", ScoreTable(input) + Charts(input));
    std::string plates = figures.empty() ? Note("No figures.") : (input == 0 ? Note(kPlatesNote) : "") + grid(figures);
    if (!views.empty()) plates = Note(kViewsNote) + grid(views);
    return Section(results_.inputs[input].name, plates + folded, StrCat("input-", input + 1));
  }

  const Results& results_;
  const std::vector<Measure> measures_;
};

}  // namespace

std::string Page(const Results& results) { return Document("inr compare", PageWriter(results).Body()); }

}  // namespace inr::cli
