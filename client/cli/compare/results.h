// What a comparison has found, and the numbers that its reports give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "inr/v1/model.pb.h"

#include "client/cli/compare/design.h"
#include "client/cli/compare/inputs.h"

namespace inr::cli {

// The pictures of a model at one level of detail, as paths from the report's folder.
struct Plate {
  std::optional<int> level;  // Unset for a model with no levels.
  v1::Score score;
  double energy_outside_band = 0;
  std::string reconstruction;
  std::string error_map;
  std::string spectrum;
  // The same for every plate of an input.
  std::string reference;
  std::string reference_spectrum;
};

// One fit.
struct Trial {
  size_t input = 0;
  size_t variant = 0;
  uint64_t seed = 0;
  std::string job;  // Empty unless it was kept.
  // Why it has no model, or no plates although it should.
  std::string error;
  std::optional<v1::Model> model;
  double train_seconds = 0;
  // Finest first. Only one seed of each input and variant has them.
  std::vector<Plate> plates;
  // Of a scene: a held-out view, as a path from the report's folder, and the time to render one.
  std::string view;
  std::optional<double> frame_seconds;
};

using Trials = std::vector<const Trial*>;

struct Results {
  std::vector<Input> inputs;
  Design design;
  std::vector<Trial> trials;  // Fewer than planned() after an interrupt.

  size_t planned() const { return inputs.size() * design.variants.size() * design.seeds.size(); }
  // The variant's trials on one input, or on all.
  Trials Of(size_t variant, std::optional<size_t> input = std::nullopt) const;
  // "kodim05.png, siren, seed 0".
  std::string Name(const Trial& trial) const;
};

// A number that a fitted model may have.
struct Measure {
  std::string key;    // For programs: "held_out_psnr".
  std::string title;  // For people: "Held-out PSNR".
  int decimals;
  bool is_score;  // Then more is better.
  std::function<std::optional<double>(const v1::Model& model, const Trial& trial)> read;

  std::optional<double> Of(const Trial& trial) const { return trial.model ? read(*trial.model, trial) : std::nullopt; }
};

// Each score of each split, then the costs.
std::vector<Measure> Measures();

struct Statistic {
  double mean;
  std::optional<double> deviation;  // The sample's, with n - 1. A single value has none.
};

// Over the trials that have the measure, if any does.
std::optional<Statistic> Summarize(const Trials& trials, const Measure& measure);

}  // namespace inr::cli
