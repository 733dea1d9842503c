#include "server/extractors/resnet.h"

#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "ATen/TensorOperators.h"
#include "ATen/ops/batch_norm.h"
#include "ATen/ops/convolution.h"
#include "ATen/ops/isfinite.h"
#include "ATen/ops/max_pool2d.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "server/base/checked_size.h"
#include "server/base/status.h"
#include "server/extractors/area_resize.h"

namespace inr {
namespace {

using Sizes = std::vector<int64_t>;

constexpr int kColours = 3;
constexpr int kWidth = 64;

// What a file calls a convolution and its batch norm.
struct Names {
  std::string convolution;
  std::string norm;
};
// One per naming scheme. The first is torchvision's, which timm and our parameters share.
using Aliases = std::vector<Names>;

// Adds the names in Transformers, with and without a classifier around the network.
Aliases WithTransformers(Names torchvision, const std::string& path) {
  Aliases aliases = {std::move(torchvision)};
  for (const char* prefix : {"resnet.", ""}) {
    aliases.push_back({absl::StrCat(prefix, path, ".convolution"), absl::StrCat(prefix, path, ".normalization")});
  }
  return aliases;
}

Aliases Numbered(const std::string& path) { return {{path + ".0", path + ".1"}}; }

void CopyPretrained(const NamedTensors& pretrained, const std::string& name, const Parameter& parameter) {
  const auto refusal = [&](const auto&... reason) {
    return std::invalid_argument(absl::StrCat("pretrained tensor ", Quoted(name), " ", reason...));
  };
  constexpr char kAdvice[] = ": give a ResNet-34 or ResNet-18 for two axes, and an R3D-18 for three";
  const auto found = pretrained.find(name);
  if (found == pretrained.end()) throw refusal("is missing", kAdvice);
  const at::Tensor& tensor = found->second;
  if (tensor.sizes() != parameter.shape) {
    throw refusal("has the shape [", absl::StrJoin(tensor.sizes(), ", "), "], not [",
                  absl::StrJoin(parameter.shape, ", "), "]", kAdvice);
  }
  if (!tensor.is_floating_point()) throw refusal("must hold floating-point numbers");
  const at::Tensor values = tensor.to(at::kFloat);
  if (!at::isfinite(values).all().item<bool>()) throw refusal("has a value that is not finite");
  parameter.value.copy_(values);
}

// A convolution without bias, then batch norm. As in INCODE's code, that always uses the statistics of its input.
struct Unit {
  at::Tensor operator()(const at::Tensor& x) const {
    Sizes padding;
    for (const int64_t taps : weight->value.sizes().slice(2)) padding.push_back(taps / 2);
    const at::Tensor y = at::convolution(x, weight->value, /*bias=*/{}, stride, padding, /*dilation=*/1,
                                         /*transposed=*/false, /*output_padding=*/0, /*groups=*/1);
    return at::batch_norm(y, scale->value, shift->value, /*running_mean=*/{}, /*running_var=*/{}, /*training=*/true,
                          /*momentum=*/0, /*eps=*/1e-5, /*cudnn_enabled=*/false);
  }

  bool IsIn(const NamedTensors& pretrained, size_t scheme) const {
    return pretrained.contains(aliases[scheme].convolution + ".weight");
  }

  void Load(const NamedTensors& pretrained, size_t scheme) const {
    CopyPretrained(pretrained, aliases[scheme].convolution + ".weight", *weight);
    CopyPretrained(pretrained, aliases[scheme].norm + ".weight", *scale);
    CopyPretrained(pretrained, aliases[scheme].norm + ".bias", *shift);
  }

  Parameter* weight = nullptr;
  Parameter* scale = nullptr;
  Parameter* shift = nullptr;
  Sizes stride;
  Aliases aliases;
};

struct Block {
  at::Tensor operator()(const at::Tensor& x) const {
    return (second(first(x).relu_()) + (shortcut ? (*shortcut)(x) : x)).relu_();
  }

  Unit first;
  Unit second;
  std::optional<Unit> shortcut;
};

class ResNet final : public Extractor {
 public:
  ResNet(const v1::IncodeOptions& options, const FieldShape& shape, Parameters& parameters)
      : Extractor(options, shape), planar_(shape.dimensions() == 2) {
    if (planar_) {
      DeclareResNet34(parameters);
    } else {
      DeclareR3d18(parameters);
    }
  }

  int outputs() const override { return static_cast<int>(blocks_.back().second.scale->shape.front()); }
  int64_t working_bytes() const override {
    // The stem's output bounds the rest. It halves the last two axes.
    Sizes sizes = thumbnail_size();
    for (auto side = sizes.end() - 2; side != sizes.end(); ++side) *side = CeilDiv(*side, 2);
    return SaturatingProduct({SaturatingProduct(sizes), kWidth, sizeof(float), planar_ ? 16 : 20});
  }

 private:
  void DeclareResNet34(Parameters& parameters) {
    stem_ = DeclareUnit(WithTransformers({"conv1", "bn1"}, "embedder.embedder"), {kWidth, kColours, 7, 7}, {2, 2},
                        parameters);
    for (int block = 0; block < 3; ++block) {
      const auto unit = [&](int index) {
        const std::string path = absl::StrCat("layer1.", block);
        return DeclareUnit(
            WithTransformers({absl::StrCat(path, ".conv", index + 1), absl::StrCat(path, ".bn", index + 1)},
                             absl::StrCat("encoder.stages.0.layers.", block, ".layer.", index)),
            {kWidth, kWidth, 3, 3}, {1, 1}, parameters);
      };
      blocks_.push_back({unit(0), unit(1)});
    }
  }

  void DeclareR3d18(Parameters& parameters) {
    stem_ = DeclareUnit(Numbered("stem"), {kWidth, kColours, 3, 7, 7}, {1, 2, 2}, parameters);
    int inputs = kWidth;
    for (const int stage : {1, 2}) {
      const int width = kWidth * stage;
      for (const int block : {0, 1}) {
        const Sizes stride(3, width / inputs);
        const auto names = [&](const char* unit) { return Numbered(absl::StrCat("layer", stage, ".", block, unit)); };
        blocks_.push_back({DeclareUnit(names(".conv1"), {width, inputs, 3, 3, 3}, stride, parameters),
                           DeclareUnit(names(".conv2"), {width, width, 3, 3, 3}, {1, 1, 1}, parameters)});
        if (width != inputs) {
          blocks_.back().shortcut = DeclareUnit(names(".downsample"), {width, inputs, 1, 1, 1}, stride, parameters);
        }
        inputs = width;
      }
    }
  }

  // `shape` is outputs x inputs x taps per axis.
  Unit DeclareUnit(Aliases aliases, const Sizes& shape, Sizes stride, Parameters& parameters) const {
    const int64_t fan_out = SaturatingProduct(shape) / shape[1];
    const auto normal = [fan_out](const at::Tensor& value, const at::Generator& generator) {
      value.normal_(0, std::sqrt(2.0 / static_cast<double>(fan_out)), generator);
    };
    const auto ones = [](const at::Tensor& value, const at::Generator& /*generator*/) { value.fill_(1); };
    const Names names = aliases.front();
    return {Declare(names.convolution + ".weight", shape, normal, parameters),
            Declare(names.norm + ".weight", {shape[0]}, ones, parameters),
            Declare(names.norm + ".bias", {shape[0]}, /*initialize=*/{}, parameters), std::move(stride),
            std::move(aliases)};
  }

  void Load(const NamedTensors& pretrained) override {
    size_t scheme = stem_.aliases.size() - 1;
    while (scheme > 0 && !stem_.IsIn(pretrained, scheme)) --scheme;
    stem_.Load(pretrained, scheme);
    for (const Block& block : blocks_) {
      const bool absent = !block.first.IsIn(pretrained, scheme) && !block.second.IsIn(pretrained, scheme);
      if (planar_ && &block == &blocks_.back() && absent) {
        // A ResNet-18. The block's input is not negative, so with no residual it is the identity.
        block.second.scale->value.zero_();
        continue;
      }
      block.first.Load(pretrained, scheme);
      block.second.Load(pretrained, scheme);
      if (block.shortcut) block.shortcut->Load(pretrained, scheme);
    }
  }

  // One channel is repeated, and more than three are averaged in neighbouring groups.
  at::Tensor Prepare(const at::Tensor& thumbnail) const override {
    return AreaResize(thumbnail, 0, kColours)
        .unsqueeze(0)
        .contiguous(planar_ ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::ChannelsLast3d);
  }

  at::Tensor Features(const at::Tensor& input) const override {
    at::Tensor x = stem_(input).relu_();
    if (planar_) x = at::max_pool2d(x, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
    for (const Block& block : blocks_) x = block(x);
    return x.flatten(2).mean(2).flatten();
  }

  bool planar_;
  Unit stem_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Extractor> MakeResNet(const v1::IncodeOptions& options, const FieldShape& shape,
                                      Parameters& parameters) {
  return std::make_unique<ResNet>(options, shape, parameters);
}

}  // namespace inr
