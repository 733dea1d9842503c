// BACON (Lindell et al. 2022): a multiplicative network whose filters have fixed whole frequencies. A product's
// frequencies are sums of its factors', so the output after each product is band-limited, and has period 1.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ATen/TensorOperators.h"
#include "ATen/ops/constant_pad_nd.h"
#include "absl/strings/str_cat.h"

#include "server/networks/network.h"

namespace inr {
namespace {

class Bacon final : public Network {
 public:
  explicit Bacon(NetworkParts& parts) : Network(parts, parts.options.bacon().detail_levels()) {
    const int levels = options().bacon().detail_levels();
    // How many filters precede each head. Five filters and three heads give the paper's 2, 3 and 5.
    std::vector<int> ends(levels, options().hidden_layers());
    for (int level = levels - 2; level >= 0; --level)
      ends[level] = std::clamp((3 * ends[level + 1] + 4) / 5, level + 1, ends[level + 1] - 1);

    const int width = options().width();
    const double bound = std::sqrt(6.0 / width);
    std::vector<double> band(encoding().outputs());
    for (int level = 0; level < levels; ++level) {
      const int count = ends[level] - static_cast<int>(filters_.size());
      // Of the finest band: each level doubles the one before.
      const double share = std::ldexp(1.0, std::max(level, 1) - levels) / count;
      for (int i = 0; i < count; ++i) AddFilter(share, band, parts);
      heads_.push_back(
          {ends[level], Affine(absl::StrCat("head.", level), width, parts.shape.outputs, bound, parts.parameters)});
      bands_.push_back(band);
    }
    for (size_t index = 1; index < filters_.size(); ++index)
      layers_.emplace_back(absl::StrCat("layer.", index), width, width, bound, parts.parameters);
  }

  // After an encoding, the frequencies are not the signal's.
  std::vector<std::vector<double>> bands() const override {
    if (encoding().is_identity()) return bands_;
    return {};
  }

  std::optional<Chain> TrainingChain(const Backend& /*backend*/) const override {
    return Assemble([&](Chain& chain) { AppendHeads(chain, heads_); });
  }

 private:
  struct Filter {
    const Parameter* cycles;
    const Parameter* phases;
  };
  struct Head {
    int filters;
    Affine affine;
  };

  // Adds the filter's highest frequencies to `band`.
  void AddFilter(double share, std::vector<double>& band, NetworkParts& parts) {
    std::vector<int64_t> highest(band.size(), 1);
    for (size_t axis = 0; axis < band.size() && encoding().is_identity(); ++axis) {
      highest[axis] = std::llround(share * options().bacon().bandwidth() * parts.shape.size[axis] / 2);
      band[axis] += highest[axis];
    }
    const auto draw = [highest](const at::Tensor& value, const at::Generator& generator) {
      for (int axis = 0; axis < std::ssize(highest); ++axis)
        value.select(1, axis).random_(-highest[axis], highest[axis] + 1, generator);
    };
    const std::string name = absl::StrCat("filter.", filters_.size());
    const int64_t width = options().width();
    filters_.push_back(
        {&parts.parameters.Declare(
             {.name = name + ".frequencies", .shape = {width, std::ssize(band)}, .initialize = draw, .trained = false}),
         &parts.parameters.Declare({.name = name + ".bias",
                                    .shape = {width},
                                    .initialize = Uniform(std::numbers::pi),
                                    .role = Parameter::Role::kBias})});
  }

  void Append(Chain& chain, std::optional<int> level) const override {
    AppendHeads(chain, std::span(heads_).subspan(level.value_or(heads_.size() - 1), 1));
  }

  // The output is that of each head, side by side.
  void AppendHeads(Chain& chain, std::span<const Head> heads) const {
    const int features = chain.last();
    const auto omega =
        static_cast<float>(encoding().is_identity() ? 2 * std::numbers::pi : 2 * FanInBound(encoding().outputs()));
    int index = 0;
    int path = Wiring::kNone;
    int earlier_heads = Wiring::kNone;
    for (int64_t place = 0; place < std::ssize(heads); ++place) {
      for (; index < heads[place].filters; ++index) {
        at::Tensor frequencies = filters_[index].cycles->value * omega;
        if (encoding().is_identity()) frequencies = frequencies / spans();
        const int filter = chain.Add({frequencies, filters_[index].phases->value, {Kind::kSine, 1}}, Wiring{features});
        path = index == 0 ? filter : chain.Add(layers_[index - 1].With({}), Wiring{.source = path, .gate = filter});
      }
      const Layer head = heads[place].affine.With({});
      const int64_t before = place * head.bias.size(0);
      const int64_t after = (std::ssize(heads) - 1 - place) * head.bias.size(0);
      earlier_heads = chain.Add(
          {at::constant_pad_nd(head.weight, {0, 0, before, after}), at::constant_pad_nd(head.bias, {before, after})},
          Wiring{.source = path, .addend = earlier_heads});
    }
  }

  std::vector<Filter> filters_;
  std::vector<Affine> layers_;
  std::vector<Head> heads_;
  std::vector<std::vector<double>> bands_;
};

}  // namespace

std::unique_ptr<Field> MakeBacon(NetworkParts parts) { return std::make_unique<Bacon>(parts); }

}  // namespace inr
