// Cameras that move. All take checked cameras and give checked ones, which have no names.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "inr/v1/scene.pb.h"

namespace inr {

// `frames` cameras at an even pace from the first key to the last: a cubic spline through the positions, the shortest
// turn between the rotations, and a blend of the intrinsics, at the first key's size. INVALID_ARGUMENT if there are no
// keys, or if they mix kinds of lens.
absl::StatusOr<std::vector<v1::Camera>> PathThrough(std::span<const v1::Camera> keys, int frames);

// The rest take a scene with a layout and at least one view that is not held out.

// The training camera of median size, with their median focal length, centred and with no distortion.
v1::Camera TypicalCamera(const v1::Scene& scene);

// A closed path among the training cameras, which is where a field is good. It circles the focus if they surround it,
// and otherwise loops inside the arc or the patch that they cover. Its frames are upright, and have the typical
// camera's lens. If the cameras do not look at the focus, it goes through them in turn.
std::vector<v1::Camera> Orbit(const v1::Scene& scene, int frames);

}  // namespace inr
