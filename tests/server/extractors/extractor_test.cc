#include "server/extractors/extractor.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>
#include <vector>

#include "ATen/ops/arange.h"
#include "ATen/ops/full.h"
#include "ATen/ops/isfinite.h"
#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "server/extractors/area_resize.h"
#include "server/tensors/guarded.h"
#include "server/tensors/safetensors.h"
#include "tests/support/tensor_testing.h"

namespace inr {
namespace {

using Options = v1::IncodeOptions;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

Options Kind(Options::Extractor kind, int thumbnail = 0, bool trained = true) {
  Options options;
  options.set_extractor(kind);
  options.set_thumbnail(thumbnail);
  options.set_train_extractor(trained);
  return options;
}

at::Tensor Noise(at::IntArrayRef shape) { return RandomTensors().Uniform(shape, 0, 1); }

// An extractor that has started on `signal`.
struct Started {
  Started(const Options& options, const at::Tensor& signal, const NamedTensors& pretrained = {}, uint64_t seed = 1) {
    UseLibTorchOnThisThread();
    const FieldShape shape{{signal.sizes().rbegin(), signal.sizes().rend() - 1}, static_cast<int>(signal.size(0))};
    extractor = MakeExtractor(options, shape, parameters);
    parameters.Initialize(seed);
    extractor->Start(signal, pretrained, c10::kCPU);
  }

  at::Tensor latent() const { return extractor->Latent().detach(); }
  // Under torchvision's names.
  NamedTensors weights() const {
    NamedTensors weights;
    for (const Parameter& p : parameters) weights[p.name.substr(p.name.find('.') + 1)] = p.value.detach();
    return weights;
  }

  Parameters parameters;
  std::unique_ptr<Extractor> extractor;
};

struct Case {
  Options::Extractor kind;
  std::vector<int64_t> signal;
  int64_t count;
  int outputs;
};

class EveryExtractor : public testing::TestWithParam<Case> {};

INSTANTIATE_TEST_SUITE_P(Kinds, EveryExtractor,
                         testing::Values(Case{Options::RESNET, {3, 16, 24}, 231'488, 64},
                                         Case{Options::R3D, {3, 4, 8, 12}, 2'028'992, 128},
                                         Case{Options::SEQUENCE, {3, 6, 10}, 1'216, 64},
                                         Case{Options::MFCC, {3, 1000}, 0, 50}),
                         [](const auto& info) { return Options::Extractor_Name(info.param.kind); });

TEST_P(EveryExtractor, DeclaresThePublishedCountAndAllocatesNothing) {
  for (const bool trained : {false, true}) {
    Parameters parameters;
    const FieldShape huge{std::vector<int64_t>(GetParam().signal.size() - 1, 1 << 30), 3};
    const auto extractor = MakeExtractor(Kind(GetParam().kind, 0, trained), huge, parameters);
    EXPECT_EQ(parameters.count(), GetParam().count);
    EXPECT_EQ(extractor->outputs(), GetParam().outputs);
    EXPECT_GT(extractor->working_bytes(), int64_t{1} << 32);
    for (const Parameter& parameter : parameters) {
      EXPECT_THAT(parameter.name, StartsWith("extractor."));
      EXPECT_FALSE(parameter.value.defined() || parameter.stored);
      EXPECT_EQ(parameter.trained, trained);
    }
  }
}

TEST_P(EveryExtractor, TrainsEveryParameter) {
  const Started started(Kind(GetParam().kind), Noise(GetParam().signal));
  if (GetParam().count > 0) started.extractor->Latent().square().sum().backward();
  for (const Parameter& parameter : started.parameters) {
    EXPECT_GT(parameter.value.grad().norm().item<float>(), 0) << parameter.name;
    EXPECT_TRUE(parameter.value.grad().is_contiguous()) << parameter.name;
  }
}

TEST_P(EveryExtractor, GivesTheSameLatentAsAConstantWhenNotTrained) {
  const at::Tensor signal = Noise(GetParam().signal);
  const at::Tensor fixed = Started(Kind(GetParam().kind, 0, false), signal).extractor->Latent();
  EXPECT_FALSE(fixed.requires_grad());
  EXPECT_TRUE(Close(fixed, Started(Kind(GetParam().kind), signal).latent(), 1e-5));
}

TEST_P(EveryExtractor, ReadsTheMeansOfBlocksAsItsThumbnail) {
  const at::Tensor small = Noise(GetParam().signal);
  at::Tensor large = small;
  for (int axis = 1; axis < small.dim(); ++axis) large = large.repeat_interleave(2, axis);
  large = large + 0.1 * (at::arange(large.size(-1)).remainder(2) - 0.5);
  const auto side = static_cast<int>(small.size(-1));
  const at::Tensor expected = Started(Kind(GetParam().kind), small).latent();
  EXPECT_TRUE(Close(Started(Kind(GetParam().kind, side), large).latent(), expected, 1e-4));
  EXPECT_TRUE(Close(Started(Kind(GetParam().kind, 2 * side), small).latent(), expected, 0));
}

TEST_P(EveryExtractor, StaysFiniteOnTinyAndFlatSignalsOfAnyChannels) {
  for (const auto& [channels, side] : {std::pair{1, 1}, {2, 2}, {7, 5}}) {
    std::vector<int64_t> shape(GetParam().signal.size(), 1);
    shape.front() = channels;
    shape.back() = side;
    for (const at::Tensor& signal : {Noise(shape), at::zeros(shape)}) {
      SCOPED_TRACE(absl::StrJoin(shape, "x"));
      const Started started(Kind(GetParam().kind, 3), signal);
      const at::Tensor latent = started.extractor->Latent();
      ASSERT_EQ(latent.sizes(), at::IntArrayRef{GetParam().outputs});
      EXPECT_TRUE(at::isfinite(latent).all().item<bool>());
      if (GetParam().count > 0) latent.sum().backward();
      for (const Parameter& p : started.parameters) EXPECT_TRUE(at::isfinite(p.value.grad()).all().item<bool>());
    }
  }
}

TEST(Extractor, RefusesTheWrongNumberOfAxes) {
  for (const Options::Extractor kind : {Options::RESNET, Options::R3D, Options::MFCC}) {
    EXPECT_THAT([&] { Started(Kind(kind), Noise({1, 2, 2, 2, 2})); },
                ThrowsMessage<std::invalid_argument>(HasSubstr("this one has 4; extractor=sequence")));
  }
  EXPECT_EQ(Started(Kind(Options::SEQUENCE, 2), Noise({1, 3, 3, 3, 3})).latent().numel(), 64);
}

TEST(AreaResize, AveragesAndRepeats) {
  const at::Tensor values = at::arange(8.0).view({2, 4});
  EXPECT_THAT(Elements(AreaResize(values, 1, 2)), testing::ElementsAre(0.5, 2.5, 4.5, 6.5));
  EXPECT_THAT(Elements(AreaResize(values, 0, 3)), testing::ElementsAre(0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 6, 7));
}

TEST(ResNet, StartsAsTorchvisionDoes) {
  NamedTensors weights = Started(Kind(Options::RESNET), Noise({3, 4, 4})).weights();
  EXPECT_NEAR(weights["conv1.weight"].std().item<double>(), std::sqrt(2.0 / (64 * 49)), 5e-4);
  EXPECT_NEAR(weights["layer1.2.conv2.weight"].std().item<double>(), std::sqrt(2.0 / (64 * 9)), 1e-3);
  EXPECT_THAT(Elements(weights["layer1.2.bn2.weight"]), testing::Each(1));
  EXPECT_THAT(Elements(weights["layer1.2.bn2.bias"]), testing::Each(0));
}

TEST(ResNet, NormalisesByTheSignalItselfAndReadsGreyAsThreeChannels) {
  const at::Tensor grey = Noise({1, 16, 24});
  EXPECT_TRUE(Close(Started(Kind(Options::RESNET), grey / 2).latent(),
                    Started(Kind(Options::RESNET), grey.repeat({3, 1, 1})).latent(), 1e-2));
}

// The stem gives 1 everywhere, and each block then adds its last bias.
TEST(ResNet, AddsEachBlockToItsInput) {
  const at::Tensor signal = Noise({3, 8, 8});
  NamedTensors weights = Started(Kind(Options::RESNET), signal).weights();
  for (auto& [name, tensor] : weights) tensor.zero_();
  weights["bn1.bias"].fill_(1);
  weights["layer1.0.bn2.bias"].fill_(-3);
  weights["layer1.1.bn2.bias"].fill_(2);
  weights["layer1.2.bn2.bias"].fill_(0.5);
  EXPECT_THAT(Elements(Started(Kind(Options::RESNET), signal, weights).latent()), testing::Each(2.5));

  // A ResNet-18 ends a block sooner.
  std::erase_if(weights, [](const auto& named) { return named.first.starts_with("layer1.2"); });
  EXPECT_THAT(Elements(Started(Kind(Options::RESNET), signal, weights).latent()), testing::Each(2));
}

class Pretrained : public testing::Test {
 protected:
  at::Tensor LatentWith(const NamedTensors& weights) const {
    return Started(Kind(Options::RESNET), signal_, weights, /*seed=*/2).latent();
  }

  at::Tensor signal_ = Noise({3, 16, 24});
  Started source_{Kind(Options::RESNET), signal_};
};

TEST_F(Pretrained, ComesFromAFileOfAnyFloatsWithOtherTensorsBeside) {
  EXPECT_FALSE(Close(LatentWith({}), source_.latent(), 0.05));
  for (const auto& [type, tolerance] : {std::pair{at::kFloat, 0.0}, {at::kHalf, 5e-3}, {at::kBFloat16, 3e-2}}) {
    TensorFile file{.tensors = {{"bn1.num_batches_tracked", at::zeros({}, at::kLong)}, {"fc.bias", at::zeros({3})}}};
    for (const auto& [name, tensor] : source_.weights()) file.tensors[name] = tensor.to(type);
    std::string bytes;
    const auto append = [&](std::string_view piece) {
      bytes += piece;
      return absl::OkStatus();
    };
    ASSERT_TRUE(WriteSafetensors(file, append).ok());
    const absl::StatusOr<TensorFile> read = ReadSafetensors(bytes);
    ASSERT_TRUE(read.ok()) << read.status();
    EXPECT_TRUE(Close(LatentWith(read->tensors), source_.latent(), tolerance)) << type;
  }
}

TEST_F(Pretrained, MayHaveTheNamesOfTransformers) {
  for (const char* prefix : {"resnet.", ""}) {
    NamedTensors renamed;
    for (const auto& [name, tensor] : source_.weights()) {
      renamed[prefix + absl::StrReplaceAll(name, {{"layer1", "encoder.stages.0.layers"},
                                                  {".conv1", ".layer.0.convolution"},
                                                  {".conv2", ".layer.1.convolution"},
                                                  {".bn1", ".layer.0.normalization"},
                                                  {".bn2", ".layer.1.normalization"},
                                                  {"conv1", "embedder.embedder.convolution"},
                                                  {"bn1", "embedder.embedder.normalization"}})] = tensor;
    }
    EXPECT_TRUE(Close(LatentWith(renamed), source_.latent(), 0));
  }
}

TEST_F(Pretrained, MayBeAnR3d) {
  const at::Tensor volume = Noise({1, 4, 8, 8});
  const Started source(Kind(Options::R3D), volume);
  EXPECT_TRUE(source.weights().contains("layer2.0.downsample.1.bias"));
  EXPECT_TRUE(Close(Started(Kind(Options::R3D), volume, source.weights(), 2).latent(), source.latent(), 0));
}

TEST_F(Pretrained, IsRefusedByTheNameOfTheTensor) {
  const struct {
    std::string name;
    at::Tensor replacement;
    std::string reason;
  } cases[] = {
      {"conv1.weight", {}, "is missing"},
      {"layer1.2.conv1.weight", {}, "is missing"},
      {"layer1.0.conv1.weight", at::zeros({64, 64, 1, 1}), "has the shape [64, 64, 1, 1], not [64, 64, 3, 3]"},
      {"bn1.bias", at::zeros({64}, at::kInt), "must hold floating-point"},
      {"bn1.bias", at::full({64}, std::numeric_limits<float>::quiet_NaN()), "has a value that is not finite"},
      {"bn1.weight", at::full({64}, 1e300, at::kDouble), "has a value that is not finite"},
  };
  for (const auto& c : cases) {
    NamedTensors weights = source_.weights();
    weights[c.name] = c.replacement;
    if (!c.replacement.defined()) weights.erase(c.name);
    EXPECT_THAT([&] { LatentWith(weights); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(absl::StrCat("\"", c.name, "\" ", c.reason))));
  }
  EXPECT_THAT([&] { Started(Kind(Options::SEQUENCE), signal_, source_.weights()); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("\"bn1.bias\" is of no use")));
}

// With weights of 1 and no biases, each stage sums its taps, less those on the padding. The shortest input has 24 ones:
// 2, 3, ..., 3, 2 are pooled to twelve 3s, then 12, 15, ..., 15, 12 to five 15s, which the last stage adds.
TEST(SequenceNet, PadsByOneAndPoolsTwice) {
  const Started started(Kind(Options::SEQUENCE), at::full({1, 5}, 1.0));
  for (auto& [name, tensor] : started.weights()) tensor.fill_(name.ends_with("weight") ? 1 : 0);
  EXPECT_THAT(Elements(started.latent()), testing::Each(75));
}

TEST(Mfcc, OfSilenceIsTheFloorInEveryBand) {
  const at::Tensor expected = at::zeros({50});
  expected[0] = -100 * std::sqrt(50);
  EXPECT_TRUE(Close(Started(Kind(Options::MFCC), at::full({1, 800}, 0.5)).latent(), expected, 1e-6));
}

// Under a Hann window, a unit sine at bin 20 has the power 100^2 there and 50^2 on each side. The mel triangles add up
// to 1, so the bands share that power. Bin 20 is 2,205 Hz, which is nearest to the peak of band 20.
TEST(Mfcc, OfASineHoldsItsPowerInTheRightBands) {
  constexpr double kPi = std::numbers::pi;
  const at::Tensor sine = (at::arange(2000, at::kDouble) * (2 * kPi * 20 / 400)).sin().to(at::kFloat).unsqueeze(0);
  const at::Tensor latent = Started(Kind(Options::MFCC), (sine + 1) / 2).latent().to(at::kDouble);
  const at::Tensor index = at::arange(50, at::kDouble);
  const at::Tensor inverse = ((index + 0.5).outer(index) * (kPi / 50)).cos();
  const at::Tensor decibels = (inverse / inverse.square().sum(0).sqrt()).mv(latent);
  EXPECT_EQ(decibels.argmax().item<int>(), 20);
  EXPECT_NEAR((decibels * (std::numbers::ln10 / 10)).exp().sum().item<double>(), 15'000, 1);
  EXPECT_NEAR((decibels.max() - decibels.min()).item<double>(), 80, 1e-3);
}

}  // namespace
}  // namespace inr
