// A recipe fills in the options that a user has left out, from the signal, the budget and the preset.
//
// The dense networks' fast presets were tuned on strips of kodim05, kodim15 and kodim23 at a width of 128, and checked
// on kodim15 at 256.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "inr/v1/array.pb.h"
#include "inr/v1/options.pb.h"

#include "server/networks/option_fields.h"

namespace inr {

inline constexpr std::string_view kFastPreset = "fast";
inline constexpr std::string_view kPaperPreset = "paper";

struct ParameterCounts {
  int64_t trained;
  int64_t network;  // Those of the stored ones that every sample is multiplied by.
  int64_t stored;   // At most.
};
// Of a model with these options. Throws std::invalid_argument if they contradict each other.
ParameterCounts CountParameters(const v1::Domain& domain, const v1::FitOptions& options);

// The largest n from `low` to `high` for which `fits` holds, or `low`. It holds up to some n, then never.
int64_t LargestThatFits(int64_t low, int64_t high, absl::FunctionRef<bool(int64_t)> fits);

// To two significant digits, which keeps stored options readable.
double Rounded(double number);

inline double BudgetSeconds(const v1::FitOptions& options) {
  return options.time().seconds() + options.time().nanos() * 1e-9;
}

// For a scene, about as many as are backpropagated.
inline int64_t SamplesPerStep(const v1::FitOptions& options) {
  const v1::RadianceOptions& radiance = options.radiance();
  if (!options.has_radiance()) return options.batch_size();
  return radiance.sampler() == v1::RadianceOptions::OCCUPANCY ? radiance.step_samples()
                                                              : options.batch_size() * radiance.samples();
}

// The options as they are being filled in. Whatever is set stays as it is, so the first default for an option counts.
class Recipe {
 public:
  // The options have their encoding and network, and those that are set are in range.
  Recipe(const v1::Domain& domain, v1::FitOptions& options, bool on_gpu)
      : domain(domain), options(options), on_gpu(on_gpu) {}

  bool paper() const { return options.preset() == kPaperPreset; }
  const v1::NetworkOptions& network() const { return options.network(); }
  const v1::TrainingOptions& training() const { return options.training(); }
  bool encoded() const { return options.encoding().kind_case() != v1::EncodingOptions::KIND_NOT_SET; }
  int64_t samples() const;
  int64_t longest_side() const;
  // The longest side at the resolution that a dense network can reach, which its frequencies follow. That is less than
  // the signal's if it is smooth, or has far more samples than the network has parameters.
  double resolved_side() const;
  // Whether the signal has only a few cycles across it, so that the harmonics of a deep network would be its only
  // error.
  bool smooth() const;
  // What to multiply a layer's gain by in a network that is deeper than `usual`, which would otherwise start as noise.
  // The paper preset leaves it at 1.
  double Damping(int usual, double power) const;
  ParameterCounts counts() const { return CountParameters(domain, options); }

  void Default(std::initializer_list<NamedValue> defaults) const;
  void DefaultBatch(int64_t size) const;
  // Unless steps or time are given.
  void DefaultSteps(int64_t steps) const;

  // Sets the option `name`, and those in `followers` with it, to `usual`, or to the most that max_parameters allows. A
  // paper's network never grows. Every other option that shapes the field is set.
  void DefaultSize(std::string_view name, int64_t usual, std::initializer_list<std::string_view> followers = {}) const;

  // What the papers' recipes share: Adam with LibTorch's constants in float32, on every axis stretched to -1 to 1. The
  // rate falls exponentially to `decay` times itself. An epoch is a pass over the samples, in batches of up to `batch`.
  static constexpr int64_t kFullBatch = INT64_MAX;
  void TrainAsPublished(double rate, double decay, int64_t epochs, int64_t batch) const;
  // Our training of a dense network, with the rates that suit a width of 256.
  struct Rates {
    double matrices;  // Muon's.
    double rest;      // Adam's, beside it.
    double alone;     // Of any optimiser that trains the matrices too.
    double first = 1;
    double bias = 1;
    // Muon learns more per step. For most networks, Adam's cheaper steps are worth more in a long fit.
    bool adam_overtakes = true;
  };
  void TrainFast(Rates rates) const;

  // For the options that no recipe has set.
  void DefaultTheRest() const;

  const v1::Domain& domain;
  v1::FitOptions& options;
  bool on_gpu;
};

// Sets the encoding's options as it suits a network other than its own.
void CompleteEncoding(const Recipe& recipe);

// One for each architecture.
void CompleteMultiGrid(const Recipe& recipe);
void CompleteHashGrid(const Recipe& recipe);
void CompleteDenseGrid(const Recipe& recipe);
void CompleteRelu(const Recipe& recipe);
void CompleteReluPe(const Recipe& recipe);
void CompleteFourier(const Recipe& recipe);
void CompleteSiren(const Recipe& recipe);
void CompleteFiner(const Recipe& recipe);
void CompleteIncode(const Recipe& recipe);
void CompleteTuner(const Recipe& recipe);
void CompleteSmn(const Recipe& recipe);
void CompleteGauss(const Recipe& recipe);
void CompleteWire(const Recipe& recipe);
void CompleteMfn(const Recipe& recipe);
void CompleteBacon(const Recipe& recipe);
void CompleteBanf(const Recipe& recipe);

}  // namespace inr
