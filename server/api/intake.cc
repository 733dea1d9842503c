#include "server/api/intake.h"

#include "server/api/request_checks.h"
#include "server/base/status.h"
#include "server/formats/scene.h"
#include "server/tensors/weights_file.h"

namespace inr {

absl::StatusOr<DecodedPicture> Intake::Decode(const Caller& caller, std::string_view field, std::string_view file) {
  if (IsSceneArchive(file)) return Invalid(field, ": the file is an archive, but this call takes a single picture");
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, slots_.Await(caller));
  absl::StatusOr<DecodedPicture> picture = DecodePicture(file);
  INR_RETURN_IF_ERROR(Annotate(picture.status(), field));
  INR_RETURN_IF_ERROR(Annotate(CheckFitsInRecord("the colour profile", picture->signal.domain), field));
  return picture;
}

absl::StatusOr<Signal> Intake::DecodeScene(const Caller& caller, std::string_view field, std::string_view file,
                                           int downscale) {
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, slots_.Await(caller));
  absl::StatusOr<DecodedScene> scene =
      inr::DecodeScene(file, {.downscale = downscale, .check_active = [&] { return caller.CheckActive(); }}, compute());
  INR_RETURN_IF_ERROR(Annotate(scene.status(), field));
  return std::move(scene->signal);
}

absl::StatusOr<v1::Signal> Intake::Identify(const Caller& caller, std::string_view field, std::string_view file) {
  v1::Signal signal;
  if (IsSceneArchive(file)) {
    INR_ASSIGN_OR_RETURN(const Slots::Slot slot, slots_.Await(caller));
    const absl::StatusOr<DecodedScene> scene = SurveyScene(file, [&] { return caller.CheckActive(); }, compute());
    INR_RETURN_IF_ERROR(Annotate(scene.status(), field));
    INR_RETURN_IF_ERROR(Annotate(CheckFitsInRecord("the scene's description", scene->signal.domain), field));
    signal.set_format(scene->format);
    *signal.mutable_domain() = scene->signal.domain;
  } else if (LooksLikeWeights(file)) {
    INR_ASSIGN_OR_RETURN(const Slots::Slot slot, slots_.Await(caller));
    INR_RETURN_IF_ERROR(Annotate(CheckWeightsFile(file), field));
    signal.set_format("safetensors");
  } else {
    INR_ASSIGN_OR_RETURN(const DecodedPicture picture, Decode(caller, field, file));
    signal.set_format(picture.format);
    *signal.mutable_domain() = picture.signal.domain;
  }
  return signal;
}

absl::StatusOr<v1::Model> Intake::Describe(const Caller& caller, std::string_view field, std::string_view file) {
  INR_ASSIGN_OR_RETURN(const Slots::Slot slot, slots_.Await(caller));
  const absl::StatusOr<std::shared_ptr<const Model>> model = Model::Load(file, cpu_);
  INR_RETURN_IF_ERROR(Annotate(model.status(), field));
  INR_RETURN_IF_ERROR(Annotate(CheckFitsInRecord("the description", (*model)->description()), field));
  return (*model)->description();
}

}  // namespace inr
