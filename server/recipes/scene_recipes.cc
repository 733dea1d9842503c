#include "server/recipes/scene_recipes.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/scenes/space.h"
#include "server/scenes/views.h"

namespace inr {
namespace {

using Radiance = v1::RadianceOptions;

// What a second is taken to buy, so that a plan is the same on every machine of a kind: samples of a grid field, and of
// a dense one.
struct Pace {
  double grid_samples;
  double dense_samples;
  double default_seconds;
};
constexpr Pace kCpuPace = {2e6, 8e5, 60};
constexpr Pace kGpuPace = {1.5e8, 3e7, 10};

class SceneRecipe : public Recipe {
 public:
  explicit SceneRecipe(const Recipe& recipe) : Recipe(recipe), pace_(on_gpu ? kGpuPace : kCpuPace) {}

  void Complete(const ArchitectureKind& kind) const {
    Default({{"downscale", 1}, {"bounds_scale", 1}, {"output", "centred"}});
    if (!radiance().has_space()) options.mutable_radiance()->set_space(domain.scene().layout().space());
    const bool cone = options.encoding_name() == "integrated" || options.encoding_name() == "multisampled";
    Default({{"footprint", cone ? "cone" : "point"}});
    const bool sized = options.encoding().has_grid() ? grid().has_table_size() && grid().has_finest_resolution()
                                                     : network().has_width();
    const v1::FitOptions asked = options;
    if (paper()) AsPublished();
    Fast();
    if (!network().has_mlp()) AsForVolume(kind);
    DefaultTheRest();
    if (options.has_max_parameters() && !sized) Shrink(asked);
  }

 private:
  const Radiance& radiance() const { return options.radiance(); }
  const v1::GridOptions& grid() const { return options.encoding().grid(); }
  bool is(std::string_view architecture) const { return options.architecture() == architecture; }
  bool bounded() const { return radiance().space() == v1::SceneLayout::BOUNDED; }
  // Pixels across the field's cube. The upload's layout knows nothing of the options.
  double resolution() const {
    const v1::SceneLayout& layout = domain.scene().layout();
    const auto longest = [](kernels::Vec3d sides) { return std::max({sides.x, sides.y, sides.z}); };
    double gain = options.bounds().empty() ? radiance().bounds_scale()
                                           : longest(VectorAt(options.bounds(), 3) - VectorAt(options.bounds())) /
                                                 longest(VectorAt(layout.upper()) - VectorAt(layout.lower()));
    if (radiance().space() == v1::SceneLayout::UNBOUNDED) gain *= 2;
    if (layout.space() == v1::SceneLayout::UNBOUNDED) gain /= 2;
    return std::clamp(gain * PixelsAcross(domain.scene()) / radiance().downscale(), 1.0, 1e6);
  }

  void DefaultLevels(int levels, int features, double coarsest, double finest) const {
    Default({{"levels", levels},
             {"features", features},
             {"finest_resolution", std::round(finest)},
             {"interpolation", "linear"}});
    const double span = std::max(1.0, grid().finest_resolution() / coarsest);
    Default({{"finest_features", grid().features()},
             {"growth", std::round(1000 * std::pow(span, 1.0 / std::max(grid().levels() - 1, 1))) / 1000}});
  }

  // Adam, with a rate that falls exponentially to `decay` times itself.
  void TrainAs(double rate, double decay, double beta2, double epsilon, int64_t rays, int64_t steps) const {
    Default({{"optimizer", "adam"},
             {"learning_rate", rate},
             {"grid_learning_rate", rate},
             {"schedule", "exponential"},
             {"decay", decay},
             {"beta2", beta2},
             {"epsilon", epsilon},
             {"arithmetic", "auto"}});
    if (!options.has_batch_size()) options.set_batch_size(rays);
    DefaultSteps(steps);
  }

  void AsPublished() const {
    if (is("zip-nerf")) return AsZipNerf();
    if (is("nerf") || is("mip-nerf") || is("smn")) return AsNerf();
    if (gridded() && network().has_mlp()) return AsInstantNgp();
    AsIncode();
  }

  void AsNerf() const {
    // The authors' coordinates and densities are in the units of a scene that is 3 across.
    if (options.encoding().has_positional())
      Default(
          {{"octaves", is("mip-nerf") ? 16 : 10}, {"lowest_frequency", 1.5}, {"with_coordinates", !is("mip-nerf")}});
    Default({{"width", 256},
             {"density_scale", 3},
             {"direction", "positional"},
             {"direction_bands", 4},
             {"least_weight", 0},
             {"random_background", false},
             {"distortion", 0},
             {"loss", "squared"},
             {"samples", 128}});
    if (is("smn")) {
      Default({{"colour", "joint"},
               {"sampler", "hierarchical"},
               {"density", "relu"},
               {"low_amplitude", 1},
               {"high_amplitude", 1},
               {"with_phases", true}});
      return TrainAs(4e-4, 0.4, 0.999, 1e-8, 1024, 200'000);
    }
    Default({{"hidden_layers", 8},
             {"skip_layer", 5},
             {"geometry_features", 257},
             {"colour_layers", 1},
             {"colour_width", 128}});
    if (is("nerf")) {
      Default({{"density", "relu"}, {"initialization", "fan-in"}});
      return TrainAs(5e-4, 0.4, 0.999, 1e-8, 1024, 200'000);
    }
    Default({{"density", "softplus"}, {"coarse_samples", 128}});
    TrainAs(5e-4, 0.01, 0.999, 1e-8, 4096, 1'000'000);
  }

  void AsInstantNgp() const {
    if (options.encoding_name() == "dense-grid") DefaultLevels(4, 4, 128, 128);
    if (options.encoding_name() == "multi-grid") DefaultLevels(8, 2, 16, 173);
    DefaultLevels(16, 2, 16, bounded() ? 2048 : 8192);
    Default({{"table_size", hashed() ? 1 << 19 : 0},
             {"hidden_layers", 1},
             {"width", 64},
             {"colour_layers", 2},
             {"colour_width", 64},
             {"direction_bands", 4},
             {"geometry_features", 16},
             {"samples", bounded() ? 591 : 1024},
             {"step_samples", 1 << 18},
             {"least_weight", 1e-4},
             {"density_scale", 1},
             {"loss", "huber"},
             {"distortion", 0},
             {"occupancy_resolution", 128}});
    Default({{"initialization", "fan-in"}});
    TrainAs(1e-2, 0.1, 0.99, 1e-15, 1 << 16, 35'000);
  }

  void AsZipNerf() const {
    if (options.encoding().has_grid()) {
      DefaultLevels(10, 4, 16, 8192);
      Default({{"table_size", 1 << 21}});
    }
    // The authors' features are ten times the stored values, which their rate and decay apply to.
    Default({{"hidden_layers", 1},
             {"width", 64},
             {"geometry_features", 256},
             {"colour_layers", 3},
             {"colour_width", 256},
             {"direction", "positional"},
             {"direction_bands", 4},
             {"samples", 32},
             {"coarse_samples", 64},
             {"least_weight", 0},
             {"density_scale", 1.1},
             {"loss", "charbonnier"},
             {"distortion", 0.01},
             {"grid_decay", bounded() ? 0.1 : 0.001},
             {"random_background", !bounded()},
             {"grid_learning_rate", 0.0125}});
    TrainAs(1.25e-3, 0.1, 0.99, 1e-15, 8192, 200'000);
  }

  // The set-up in which INCODE compares networks.
  void AsIncode() const {
    if (!network().has_banf()) {
      Default({{"hidden_layers", 3},
               {"width", 182},
               {"geometry_features", 183},
               {"colour", "alike"},
               {"colour_layers", 3},
               {"colour_width", 182}});
    }
    Default({{"direction", "positional"},
             {"direction_bands", encoded() ? 4 : 0},
             {"density_scale", 2},
             {"samples", 591},
             {"step_samples", 1 << 18},
             {"least_weight", 1e-4},
             {"loss", "squared"},
             {"distortion", 0},
             {"occupancy_resolution", 128}});
    if (options.encoding().has_positional()) Default({{"octaves", 10}, {"lowest_frequency", 1}});
    if (network().has_mlp()) Default({{"initialization", "fan-in"}});
    if (network().has_siren() || network().has_incode() || network().has_wire())
      Default({{"first_omega", 40}, {"omega", 40}});
    if (network().has_gauss() || network().has_wire()) Default({{"first_scale", 40}, {"scale", 40}});
    const double rate = network().has_mlp() ? 1e-2 : network().has_gauss() ? 3e-3 : network().has_wire() ? 6e-4 : 3e-4;
    TrainAs(rate, 0.1, 0.99, 1e-15, 4096, 3000);
  }

  bool gridded() const { return options.encoding().has_grid() && !network().has_banf(); }
  bool hashed() const { return options.encoding_name() == "hash-grid" || options.encoding_name() == "multisampled"; }

  double Seconds() const { return options.has_time() ? BudgetSeconds(options) : pace_.default_seconds; }

  // Sets the samples per step, and returns how many the budget buys at `rate` a second.
  double PlanSteps(double rate) const {
    const double by_time = Seconds() * rate;
    const double fewest = !on_gpu ? (rate >= pace_.grid_samples ? 8192 : 4096) : gridded() ? 131'072 : 32'768;
    Default(
        {{"step_samples", std::clamp(std::exp2(std::round(std::log2(1.5 * std::sqrt(by_time)))), fewest, 262'144.0)}});
    const double by_steps = 1.0 * options.steps() * radiance().step_samples();
    return !options.has_steps() ? by_time : options.has_time() ? std::min(by_time, by_steps) : by_steps;
  }

  const char* UsualSampler() const {
    return is("nerf") ? "hierarchical" : is("mip-nerf") ? "resampled" : is("zip-nerf") ? "proposal" : "occupancy";
  }

  // Ours, for whatever the rest has left unset.
  void Fast() const {
    Default({{"sampler", UsualSampler()}});
    const Radiance::Sampler sampler = radiance().sampler();
    const bool marches = sampler == Radiance::OCCUPANCY;
    const double cost = (radiance().footprint() == Radiance::CONE ? 3 : 1) * (marches ? 1 : 2);
    const double samples = PlanSteps((gridded() ? pace_.grid_samples : pace_.dense_samples) / cost);
    // From 0 for ten seconds of a grid on a CPU, up by one for ten times as much.
    const double effort = std::clamp(std::log10(samples / 2e7), -1.0, 3.0);
    const bool lean = effort < 1 && !on_gpu;
    gridded() ? FastGrids(effort, lean) : FastNetwork();

    const double across = resolution() * (bounded() ? 0.7 : 0.4) * std::pow(1.45, effort);
    Default({{"samples", marches                           ? std::clamp(std::round(across / 16) * 16, 64.0, 1024.0)
                         : sampler == Radiance::STRATIFIED ? 128
                         : lean                            ? 24
                                                           : 48},
             {"coarse_samples", paper() || !lean ? 64 : 24},
             {"occupancy_resolution", effort < -0.4 || resolution() < 128 ? 64
                                      : effort < 2                        ? 128
                                                                          : 192},
             {"least_weight", Rounded(std::clamp(0.03 * std::pow(0.5, effort), 0.004, 0.03))},
             {"density", "exponential"},
             {"density_scale", 4},
             {"colour", "rectified"},
             {"colour_layers", radiance().colour() == Radiance::ALIKE && !network().has_mlp() ? 3
                               : lean                                                         ? 1
                                                                                              : 2},
             {"colour_width", effort < 0.5 && lean ? 32 : 64},
             {"direction", "harmonics"},
             // A few real photographs are soon explained by direction in place of shape.
             {"direction_bands", bounded() && !lean ? 4 : 3},
             {"geometry_features", bounded() && !lean ? 16 : 15},
             {"loss", "huber"},
             {"random_background", true},
             {"distortion", bounded() ? 0.004 : 0.0004},
             {"coarse_weight", sampler == Radiance::RESAMPLED  ? 0.1
                               : sampler == Radiance::PROPOSAL ? 0.001
                                                               : 1},
             {"grid_decay", paper() || bounded() ? 0 : 0.001},
             {"grid_learning_rate", Rounded(0.08 * std::pow(0.6, std::max(effort, 0.0)))},
             {"grid_precision", "float16"}});
    // Most of a march's rays meet nothing, or are left out.
    const int64_t rays = marches ? 2 * radiance().step_samples()
                                 : 4 * radiance().step_samples() / (radiance().samples() + radiance().coarse_samples());
    if (!options.has_batch_size()) options.set_batch_size(std::clamp<int64_t>(rays, 128, 1 << 18));
    DefaultSteps(options.has_target_psnr() ? 20'000 : std::llround(samples / radiance().step_samples()));
  }

  void FastGrids(double effort, bool lean) const {
    const double finest =
        std::clamp(resolution() * (bounded() ? 1 : 1.2) * std::min(std::pow(1.5, effort), 2.5), 32.0, 16384.0);
    const double dense = std::min(finest, 96 * std::pow(1.3, effort));
    if (options.encoding_name() == "dense-grid") DefaultLevels(2, 4, dense, dense);
    if (options.encoding_name() == "multi-grid") DefaultLevels(5, 4, 12, dense);
    DefaultLevels(effort < 0.5 ? 6 : 8, 4, 16, finest);
    Default({{"table_size", hashed() ? std::exp2(std::round(17.2 + effort)) : 0}});
    if (!network().has_mlp()) return FastNetwork();
    // Muon's many small products would take a GPU longer than the rest of the step.
    Default({{"hidden_layers", 1},
             {"width", effort < 0.5 && lean ? 32 : 64},
             {"optimizer", on_gpu ? "adam" : "muon"},
             {"learning_rate", lean ? 0.015 : 0.01}});
  }

  void FastNetwork() const {
    if (network().has_banf())
      return Default({{"geometry_features", 4}, {"lattice", 32}, {"kernel", "tent"}, {"learning_rate", 0.01}});
    Default({{"width", 128}, {"arithmetic", "half"}, {"optimizer", "muon"}});
    if (network().has_mlp()) Default({{"hidden_layers", 4}, {"learning_rate", 0.005}, {"matrix_learning_rate", 0.03}});
    // With the usual omega the last layer starts so small that a density never grows to a surface's.
    if (network().has_siren() || network().has_finer() || network().has_incode() || network().has_tuner())
      Default({{"omega", 2}, {"learning_rate", 0.005}, {"matrix_learning_rate", 0.03}});
    if (network().has_bacon()) Default({{"bandwidth", Rounded(std::min(resolution() / 1024, 0.25))}});
    if (options.encoding().has_fourier())
      Default({{"frequencies", 64}, {"sigma", Rounded(resolution() / 40)}, {"spread", 3}});
    if (options.encoding().has_positional()) {
      Default({{"octaves", std::clamp(std::round(std::log2(resolution() / 2)), 3.0, 12.0)},
               {"lowest_frequency", std::numbers::pi},
               {"with_coordinates", true}});
    }
  }

  // A network's own options follow as they would for a volume of the resolution that it can reach.
  void AsForVolume(const ArchitectureKind& kind) const {
    if (network().has_incode()) {
      Default({{"extractor", "resnet"}, {"thumbnail", paper() ? 224 : 64}, {"train_extractor", false}});
      if (paper())
        Default({{"harmonizer_layers", 3},
                 {"harmonizer_width", 32},
                 {"harmonizer_neck", 16},
                 {"harmonizer_norm", true},
                 {"harmonizer_bias", 5e-4}});
    }
    Default({{"sampling", "centres"}, {"kept_entries", 0}, {"schedule", "linear"}});
    v1::Domain volume;
    for (int axis = 0; axis < (network().has_incode() ? 2 : 3); ++axis) volume.add_size(64);
    volume.set_channels(radiance().geometry_features());
    volume.set_detail(0.02);
    v1::FitOptions unlimited = options;
    unlimited.clear_max_parameters();
    kind.complete({volume, unlimited, on_gpu});
    if (options.has_max_parameters()) unlimited.set_max_parameters(options.max_parameters());
    options = unlimited;
  }

  // To max_parameters: first the occupancy grid to a quarter of it, and then whatever sets the field's size.
  void Shrink(const v1::FitOptions& asked) const {
    const int64_t budget = options.max_parameters();
    if (!asked.radiance().has_occupancy_resolution()) {
      const int most = std::max(1, static_cast<int>(std::cbrt(budget / 8.0))) * 4;
      options.mutable_radiance()->set_occupancy_resolution(std::min(radiance().occupancy_resolution(), most));
    }
    const auto shrink = [&](int64_t from, const auto& set) {
      set(LargestThatFits(1, from, [&](int64_t size) { return set(size), counts().stored <= budget; }));
    };
    if (!options.encoding().has_grid())
      return shrink(network().width(), [&](int64_t size) { options.mutable_network()->set_width(size); });
    v1::GridOptions& own = *options.mutable_encoding()->mutable_grid();
    if (own.table_size() > 0 && !asked.encoding().grid().has_table_size())
      shrink(own.table_size(), [&](int64_t size) { own.set_table_size(size); });
    if (!asked.encoding().grid().has_finest_resolution())
      shrink(own.finest_resolution(), [&](int64_t size) { own.set_finest_resolution(size); });
  }

  Pace pace_;
};

}  // namespace

void CompleteScene(const ArchitectureKind& kind, const Recipe& recipe) { SceneRecipe(recipe).Complete(kind); }

}  // namespace inr
