#include "client/cli/compare/results.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace inr::cli {
namespace {

using Number = std::optional<double>;

void AddScores(v1::Score::Split split, const std::string& key, const std::string& title,
               std::vector<Measure>& measures) {
  const auto add = [&](const char* score_key, const char* score_title, int decimals, Number (*read)(const v1::Score&)) {
    const auto read_split = [split, read](const v1::Model& model, const Trial& /*trial*/) {
      const auto found = std::ranges::find(model.scores(), split, &v1::Score::split);
      return found == model.scores().end() ? std::nullopt : read(*found);
    };
    measures.push_back({key + score_key, title + score_title, decimals, /*is_score=*/true, read_split});
  };
  add("_psnr", " PSNR", 2, [](const v1::Score& score) -> Number { return score.psnr(); });
  add("_ssim", " SSIM", 4, [](const v1::Score& score) -> Number { return score.ssim(); });
  add("_gradient_psnr", " gradient PSNR", 2,
      [](const v1::Score& score) { return score.has_gradient_psnr() ? Number(score.gradient_psnr()) : std::nullopt; });
}

}  // namespace

Trials Results::Of(size_t variant, std::optional<size_t> input) const {
  Trials found;
  for (const Trial& trial : trials) {
    if (trial.variant == variant && trial.input == input.value_or(trial.input)) found.push_back(&trial);
  }
  return found;
}

std::string Results::Name(const Trial& trial) const {
  return absl::StrCat(inputs[trial.input].name, ", ", design.variants[trial.variant].label(), ", seed ", trial.seed);
}

std::vector<Measure> Measures() {
  std::vector<Measure> measures;
  AddScores(v1::Score::TRAINING, "training", "Training", measures);
  AddScores(v1::Score::HELD_OUT, "held_out", "Held-out", measures);
  AddScores(v1::Score::REFERENCE, "reference", "Reference", measures);
  measures.push_back({"parameters", "Parameters", 0, false,
                      [](const v1::Model& model, const Trial&) -> Number { return model.parameter_count(); }});
  measures.push_back(
      {"steps", "Steps", 0, false, [](const v1::Model& model, const Trial&) -> Number { return model.steps(); }});
  measures.push_back({"seconds", "Seconds", 2, false,
                      [](const v1::Model&, const Trial& trial) -> Number { return trial.train_seconds; }});
  measures.push_back({"frame_ms", "Frame ms", 1, false, [](const v1::Model&, const Trial& trial) {
                        return trial.frame_seconds ? Number(1e3 * *trial.frame_seconds) : std::nullopt;
                      }});
  return measures;
}

std::optional<Statistic> Summarize(const Trials& trials, const Measure& measure) {
  // Welford's recurrence, which leaves equal values with a deviation of exactly 0.
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const Trial* trial : trials) {
    const Number value = measure.Of(*trial);
    if (!value) continue;
    const double offset = *value - mean;
    mean += offset / ++count;
    squares += offset * (*value - mean);
  }
  if (count == 0) return std::nullopt;
  return Statistic{mean, count > 1 ? Number(std::sqrt(squares / (count - 1))) : std::nullopt};
}

}  // namespace inr::cli
