#include "server/extractors/extractor.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"

#include "server/base/status.h"
#include "server/extractors/area_resize.h"
#include "server/extractors/mfcc.h"
#include "server/extractors/resnet.h"
#include "server/extractors/sequence.h"

namespace inr {
namespace {

void RequireAxes(std::string_view extractor, int axes, const FieldShape& shape) {
  if (shape.dimensions() == axes) return;
  throw std::invalid_argument(absl::StrCat("extractor=", extractor, " reads signals with ", axes,
                                           axes == 1 ? " axis" : " axes", ", and this one has ", shape.dimensions(),
                                           "; extractor=sequence reads any"));
}

}  // namespace

Extractor::Extractor(const v1::IncodeOptions& options, const FieldShape& shape) : trained_(options.train_extractor()) {
  const int64_t longest = shape.longest_side();
  const double scale = options.thumbnail() == 0 ? 1 : std::min(1.0, options.thumbnail() / static_cast<double>(longest));
  for (const int64_t side : std::views::reverse(shape.size)) {
    thumbnail_size_.push_back(std::max<int64_t>(1, std::llround(static_cast<double>(side) * scale)));
  }
}

void Extractor::Start(const at::Tensor& observed, const NamedTensors& pretrained, c10::Device memory) {
  const c10::NoGradGuard no_grad;
  if (!pretrained.empty()) Load(pretrained);
  at::Tensor thumbnail = observed;
  for (int axis = 0; axis < std::ssize(thumbnail_size_); ++axis) {
    thumbnail = AreaResize(thumbnail, axis + 1, thumbnail_size_[axis]);
  }
  // A copy, since `observed` may be a view of memory that the caller frees.
  input_ = Prepare(thumbnail).to(memory, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  if (!trained_) fixed_latent_ = Features(std::exchange(input_, {}));
}

Parameter* Extractor::Declare(const std::string& name, std::vector<int64_t> shape, Parameter::Initializer initialize,
                              Parameters& parameters) const {
  return &parameters.Declare({.name = absl::StrCat("extractor.", name),
                              .shape = std::move(shape),
                              .initialize = std::move(initialize),
                              .trained = trained_,
                              .stored = false});
}

void Extractor::Load(const NamedTensors& pretrained) {
  throw std::invalid_argument(absl::StrCat("pretrained tensor ", Quoted(pretrained.begin()->first),
                                           " is of no use: only extractor=resnet and extractor=r3d take weights"));
}

std::unique_ptr<Extractor> MakeExtractor(const v1::IncodeOptions& options, const FieldShape& shape,
                                         Parameters& parameters) {
  switch (options.extractor()) {
    case v1::IncodeOptions::RESNET:
      RequireAxes("resnet", 2, shape);
      return MakeResNet(options, shape, parameters);
    case v1::IncodeOptions::R3D:
      RequireAxes("r3d", 3, shape);
      return MakeResNet(options, shape, parameters);
    case v1::IncodeOptions::SEQUENCE:
      return MakeSequenceNet(options, shape, parameters);
    case v1::IncodeOptions::MFCC:
      RequireAxes("mfcc", 1, shape);
      return MakeMfcc(options, shape);
    default:
      throw std::invalid_argument("extractor must be resnet, r3d, sequence or mfcc");
  }
}

}  // namespace inr
