#include "server/serving/model_file.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/crc/crc32c.h"
#include "google/protobuf/json/json.h"

#include "server/base/checked_size.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/networks/option_fields.h"
#include "server/scenes/camera.h"
#include "server/scenes/layout.h"
#include "server/scenes/views.h"
#include "server/tensors/safetensors.h"

namespace inr {
namespace {

constexpr char kVersionKey[] = "inr.version";
constexpr char kDescriptionKey[] = "inr.model";
constexpr char kChecksumKey[] = "inr.crc32c";
constexpr char kVersion[] = "1";

// Of the description and then the tensors, in the order of their names.
std::string Checksum(const std::string& description, const NamedTensors& tensors) {
  absl::crc32c_t crc = absl::ComputeCrc32c(description);
  for (const auto& [name, tensor] : tensors) {
    crc = absl::ExtendCrc32c(crc, {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
  }
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(crc), absl::kZeroPad8));
}

absl::Status CheckScene(const v1::Scene& scene) {
  INR_RETURN_IF_ERROR(Annotate(CheckLayout(scene.layout()), "its layout"));
  if (scene.views_size() > limits::kSceneViews || ViewsOf(scene, /*held_out=*/false).empty())
    return Invalid("its scene must have from 1 to ", limits::kSceneViews, " training views");
  for (const v1::Scene::View& view : scene.views()) {
    const absl::StatusOr<v1::Camera> checked = CheckedCamera(view.camera());
    INR_RETURN_IF_ERROR(Annotate(checked.status(), absl::StrCat("its camera ", Quoted(view.camera().name()))));
    if (view.camera().axes() != v1::Camera::OPENGL) return Invalid("its cameras must have OpenGL axes");
  }
  return absl::OkStatus();
}

absl::Status CheckDomain(const v1::Domain& domain) {
  const auto is_side = [](int64_t side) { return side >= 1 && side <= limits::kPictureSide; };
  if (domain.has_scene()) {
    if (!domain.size().empty() || domain.channels() != 3) return Invalid("its domain is not that of a scene");
    return CheckScene(domain.scene());
  }
  if (domain.size_size() != 2 || !std::ranges::all_of(domain.size(), is_side) ||
      SaturatingProduct(domain.size()) > limits::kPicturePixels) {
    return Invalid("its domain is not the size of a picture");
  }
  if (domain.channels() < 1 || domain.channels() > limits::kChannels)
    return Invalid("its domain has ", domain.channels(), " channels");
  if (domain.element_type() == v1::ELEMENT_TYPE_UNSPECIFIED || !v1::ElementType_IsValid(domain.element_type())) {
    return Invalid("its domain has no known element type");
  }
  if (domain.has_alpha() && domain.channels() % 2 != 0)
    return Invalid("its domain has alpha among ", domain.channels(), " channels");
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (!(-kLargest <= domain.min_value() && domain.min_value() <= domain.max_value() &&
        domain.max_value() <= kLargest)) {
    return Invalid("its domain's range of values is not a finite interval");
  }
  if (domain.knee() != 0 &&
      !(domain.element_type() == v1::ELEMENT_TYPE_FLOAT32 && domain.knee() > 1e-60 && domain.knee() <= kLargest)) {
    return Invalid("its domain's knee is ", domain.knee());
  }
  return absl::OkStatus();
}

}  // namespace

int64_t CountElements(const NamedTensors& tensors) {
  int64_t count = 0;
  for (const auto& [name, tensor] : tensors) count += tensor.numel();
  return count;
}

absl::Status WriteModelFile(const ModelFile& file, ByteSink sink) {
  std::string description;
  INR_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(file.description, &description));
  return WriteSafetensors({.metadata = {{kVersionKey, kVersion},
                                        {kDescriptionKey, description},
                                        {kChecksumKey, Checksum(description, file.packed)}},
                           .tensors = file.packed},
                          sink);
}

absl::StatusOr<ModelFile> ReadModelFile(std::string_view bytes) {
  INR_ASSIGN_OR_RETURN(TensorFile container, ReadSafetensors(bytes));
  const std::string& version = container.metadata[kVersionKey];
  if (version.empty()) return Invalid("it is a safetensors file, but not a model that this service exported");
  if (version != kVersion)
    return Invalid("its format version is ", Quoted(version), ", and this build reads only ", kVersion);
  const std::string& description = container.metadata[kDescriptionKey];
  if (container.metadata[kChecksumKey] != Checksum(description, container.tensors)) {
    return Invalid("it is damaged: its contents do not match its checksum");
  }

  ModelFile file{.packed = std::move(container.tensors)};
  if (const absl::Status parsed = google::protobuf::json::JsonStringToMessage(description, &file.description);
      !parsed.ok()) {
    return Invalid("its description cannot be read: ", Quoted(parsed.message()));
  }
  INR_RETURN_IF_ERROR(CheckDomain(file.description.domain()));
  INR_RETURN_IF_ERROR(CheckOptionsComplete(file.description.options()));
  if (file.description.domain().has_scene() != file.description.options().has_radiance())
    return Invalid("it must have the options of a radiance field if its domain is a scene, and only then");
  if (file.description.parameter_count() != CountElements(file.packed)) {
    return Invalid("it declares ", file.description.parameter_count(), " parameters, but holds ",
                   CountElements(file.packed));
  }
  return file;
}

}  // namespace inr
