#include "server/encodings/sinusoids.h"

#include <cmath>
#include <numbers>

#include "ATen/TensorOperators.h"
#include "ATen/ops/arange.h"
#include "ATen/ops/eye.h"
#include "ATen/ops/zeros.h"

namespace inr {
namespace {

constexpr double kQuarterTurn = std::numbers::pi / 2;

class PositionalEncoding final : public Encoding {
 public:
  PositionalEncoding(const v1::PositionalOptions& options, int dimensions, Parameters& parameters)
      : Encoding(dimensions * (2 * options.octaves() + (options.with_coordinates() ? 1 : 0))),
        frequencies_(parameters.KeepConstant(at::zeros({outputs(), dimensions}))),
        phases_(parameters.KeepConstant(at::zeros({outputs()}))),
        linear_(options.with_coordinates() ? &parameters.KeepConstant(at::eye(outputs(), dimensions)) : nullptr) {
    int row = options.with_coordinates() ? dimensions : 0;
    for (int wave = 0; row < outputs(); ++wave, ++row) {
      const int axis = wave / 2 % dimensions;
      Elements(frequencies_)[row * dimensions + axis] = std::ldexp(options.lowest_frequency(), wave / 2 / dimensions);
      Elements(phases_)[row] = wave % 2 * kQuarterTurn;
    }
  }

  std::optional<Sinusoids> sinusoids() const override {
    return Sinusoids{frequencies_, phases_, linear_ == nullptr ? at::Tensor() : *linear_};
  }

 private:
  const at::Tensor& frequencies_;
  const at::Tensor& phases_;
  const at::Tensor* linear_;
};

class FourierEncoding final : public Encoding {
 public:
  FourierEncoding(const v1::FourierOptions& options, int dimensions, Parameters& parameters)
      : Encoding(2 * options.frequencies()),
        cycles_(
            parameters.Declare({.name = "fourier.frequencies",
                                .shape = {options.frequencies(), dimensions},
                                .initialize =
                                    [options](const at::Tensor& value, const at::Generator& generator) {
                                      const at::Tensor octaves =
                                          at::arange(value.size(0), at::kFloat) * (-options.spread() / value.size(0));
                                      value.normal_(0, options.sigma(), generator).mul_(octaves.exp2().unsqueeze(1));
                                    },
                                .trained = false})),
        phases_(parameters.KeepConstant(at::zeros({outputs()}))) {
    phases_.slice(0, options.frequencies()).fill_(kQuarterTurn);
  }

  std::optional<Sinusoids> sinusoids() const override {
    return Sinusoids{cycles_.value.repeat({2, 1}) * (2 * std::numbers::pi), phases_};
  }

 private:
  const Parameter& cycles_;
  const at::Tensor& phases_;
};

}  // namespace

std::unique_ptr<Encoding> MakePositionalEncoding(const v1::PositionalOptions& options, int dimensions,
                                                 Parameters& parameters) {
  return std::make_unique<PositionalEncoding>(options, dimensions, parameters);
}

std::unique_ptr<Encoding> MakeFourierEncoding(const v1::FourierOptions& options, int dimensions,
                                              Parameters& parameters) {
  return std::make_unique<FourierEncoding>(options, dimensions, parameters);
}

}  // namespace inr
