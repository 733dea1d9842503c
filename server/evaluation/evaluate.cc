#include "server/evaluation/evaluate.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/evaluation/figures.h"
#include "server/evaluation/scene_scorer.h"
#include "server/evaluation/scorer.h"
#include "server/evaluation/spectrum.h"
#include "server/scenes/views.h"
#include "server/tensors/guarded.h"

namespace inr {
namespace {

absl::Status AddSpectra(const Model& model, const Signal& reference, std::optional<int> level, CheckActive check_active,
                        Figures& figures) {
  const v1::Model& description = model.description();
  const v1::Domain& own = description.domain();
  const Lattice lattice = {reference.domain.size(0), reference.domain.size(1)};
  INR_ASSIGN_OR_RETURN(Spectrum spectrum, SpectrumOf(model, lattice, level, check_active));
  DrawSpectra(SpectrumOf(reference), spectrum, figures);

  // The lattice of a smaller reference would fold what is outside the band back into it.
  const Lattice finer = {std::max(lattice[0], own.size(0)), std::max(lattice[1], own.size(1))};
  if (finer != lattice) {
    INR_ASSIGN_OR_RETURN(spectrum, SpectrumOf(model, finer, level, check_active));
  }
  if (description.levels().empty()) {
    figures.energy_outside_band = spectrum.ShareOutside(own.size(0) / 2.0, own.size(1) / 2.0);
  } else {
    const v1::Level& limit = description.levels(level.value_or(description.levels_size() - 1));
    figures.energy_outside_band = spectrum.ShareOutside(limit.band(0), limit.band(1));
  }
  return absl::OkStatus();
}

absl::StatusOr<Evaluation> EvaluateScene(const Model& model, const Signal& reference, const EvaluationOptions& options,
                                         const Device& device, CheckActive check_active) {
  if (options.score_gradients || options.with_figures) return Invalid("a scene has no gradient score, and no figures");
  const std::unique_ptr<Scoring> scoring =
      ReferenceScoring(model, reference, {&device.pool(), Device::Priority::kQuery});
  for (bool finished = false; !finished;) {
    INR_RETURN_IF_ERROR(check_active());
    INR_ASSIGN_OR_RETURN(finished, scoring->Advance());
  }
  INR_ASSIGN_OR_RETURN(const std::vector<v1::Score> scores, scoring->Scores(false));
  return Evaluation{scores.front()};
}

}  // namespace

absl::Status CheckReference(const v1::Domain& model, const v1::Domain& reference) {
  if (reference.has_scene() != model.has_scene())
    return Invalid(model.has_scene() ? "the reference of a scene must be posed photographs"
                                     : "the reference is a scene, but the model is not");
  if (reference.size_size() != model.size_size()) {
    return Invalid("the reference has ", reference.size_size(), " axes, but the model has ", model.size_size());
  }
  if (reference.channels() != model.channels()) {
    return Invalid("the reference has ", reference.channels(), " channels, but the model has ", model.channels());
  }
  return absl::OkStatus();
}

std::unique_ptr<Scoring> ReferenceScoring(const Model& model, const Signal& reference, Compute compute) {
  if (!reference.domain.has_scene())
    return std::make_unique<Scorer>(model, reference, compute, Scorer::Options{.split = v1::Score::REFERENCE});
  std::vector<int> views = UnmaskedViews(reference, /*held_out=*/true);
  if (views.empty()) views = UnmaskedViews(reference, /*held_out=*/false);
  if (views.empty()) throw std::invalid_argument("every pixel of the reference is masked");
  return std::make_unique<SceneScorer>(
      model, reference, std::vector<SceneScorer::Split>{{v1::Score::REFERENCE, std::move(views)}}, compute);
}

absl::StatusOr<Evaluation> Evaluate(const Model& model, const Signal& reference, const EvaluationOptions& options,
                                    const Device& device, absl::FunctionRef<absl::Status()> check_active) {
  INR_RETURN_IF_ERROR(CheckReference(model.description().domain(), reference.domain));
  INR_RETURN_IF_ERROR(CheckLevel(model.description(), options.level));
  return Guarded([&]() -> absl::StatusOr<Evaluation> {
    if (model.scene() != nullptr) return EvaluateScene(model, reference, options, device, check_active);
    Scorer::Options scoring = {.split = v1::Score::REFERENCE, .level = options.level, .check_active = check_active};
    std::optional<Thumbnails> thumbnails;
    if (options.with_figures) {
      thumbnails.emplace(reference);
      scoring.on_row = [&](int64_t row, const float* values) { thumbnails->AddRow(row, values); };
    }
    Scorer scorer(model, reference, {&device.pool(), Device::Priority::kQuery}, std::move(scoring));
    INR_ASSIGN_OR_RETURN(const std::vector<v1::Score> scores, scorer.Scores(options.score_gradients));
    Evaluation evaluation = {.score = scores.front()};
    if (thumbnails) {
      thumbnails->Draw(evaluation.figures.emplace());
      INR_RETURN_IF_ERROR(AddSpectra(model, reference, options.level, check_active, *evaluation.figures));
    }
    return evaluation;
  });
}

}  // namespace inr
